#include "cli/guard/alarm.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/guard/descendants.h"

enum { ANSWER_MS = 2000 };

/* Takes the last level off `owner`. */
static struct sockaddr_un take_address(struct bytes *owner)
{
    const char *slash = memrchr(owner->data, '/', owner->size);
    struct bytes level = bytes_skip(*owner, slash ? (size_t)(slash + 1 - owner->data) : 0);
    owner->size = slash ? (size_t)(slash - owner->data) : 0;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "baton-deadlock/%.*s",
             (int)level.size, level.data);
    return address;
}

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int alarm_listen(struct bytes owner)
{
    struct sockaddr_un address = take_address(&owner);
    int fd = open_socket();
    if (fd >= 0 && (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
                    listen(fd, SOMAXCONN) != 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

int alarm_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return -1;
    /* Any user of this machine can connect to an abstract socket. */
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && descendants_include(peer.pid))
        return fd;
    close(fd);
    return -1;
}

void alarm_raise(struct bytes owner)
{
    take_address(&owner); /* Our own. */
    while (owner.size > 0) {
        struct sockaddr_un address = take_address(&owner);
        int fd = open_socket();
        if (fd < 0)
            return;
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ANSWER_MS);
        close(fd);
    }
}
