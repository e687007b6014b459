/* How every TCP socket of baton is set up. */
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "os/socket_address.h"

/* Our messages are small and never fill a window, so Nagle's algorithm, or a congestion control
 * that paces them, such as BBR, only costs time. Reno is in every kernel, and open to every user.
 * Sockets that a listener accepts inherit both settings. */
static inline void tcp_send_promptly(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

/* Each returns a socket that does not block, or -1 with errno set. */
int tcp_dial(const union socket_address *to); /* The connection may still be under way. */
int tcp_listen(const union socket_address *at);
