/* One command at a time, and its reply. Nothing here blocks, and nothing else touches a socket. */
#pragma once

#include <poll.h>

#include "base/bytes.h"
#include "os/endpoint.h"
#include "tls/tls.h"

struct connection {
    int fd;            /* -1 while closed. */
    struct buffer out; /* Append the command here, then call connection_flush(). */
    struct buffer in;
    size_t taken;   /* How much of `in` has been handed out. */
    size_t scanned; /* Of the next value, so that a long one is not read again and again. */
    int64_t wanted; /* Its items that are yet to come. */
    bool greeting;  /* The next reply is the one to our HELLO. */

    struct tls *tls;    /* NULL for plaintext. */
    struct buffer wire; /* Encrypted, and to be written. */
    bool refused;       /* It failed for want of the right key or certificate. */
};

#define CONNECTION_CLOSED ((struct connection){.fd = -1})

static inline bool connection_is_open(const struct connection *c)
{
    return c->fd >= 0;
}

/* After any of these three has failed, close the connection. A command may follow an open at once.
 * `credentials` is NULL for plaintext, which is only for loopback. */
bool connection_open(struct connection *c, const struct endpoint *endpoint,
                     struct tls_credentials *credentials, unsigned attempt, struct error *err);
bool connection_flush(struct connection *c, struct error *err);
/* Call when poll() reports anything. Sets `reply` to one whole value, valid until the next call,
 * or leaves it empty if none has arrived. */
bool connection_step(struct connection *c, struct bytes *reply, struct error *err);

struct pollfd connection_pollfd(const struct connection *c);
/* For a long wait: keeps firewalls from forgetting the connection, and fails it if one has. */
void connection_keep_alive(struct connection *c);
void connection_close(struct connection *c);
