#include "os/tcp.h"

#include <errno.h>
#include <unistd.h>

static int open_socket(const union socket_address *a)
{
    int fd = socket(a->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        tcp_send_promptly(fd);
    return fd;
}

static int give_up(int fd)
{
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int tcp_dial(const union socket_address *to)
{
    int fd = open_socket(to);
    if (fd < 0 || connect(fd, &to->any, socket_address_size(to)) == 0 || errno == EINPROGRESS)
        return fd;
    return give_up(fd);
}

int tcp_listen(const union socket_address *at)
{
    int fd = open_socket(at);
    if (fd < 0 || (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
                   bind(fd, &at->any, socket_address_size(at)) == 0 && listen(fd, SOMAXCONN) == 0))
        return fd;
    return give_up(fd);
}
