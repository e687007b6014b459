/* Carries a node's channels over TCP: one read and one write for each, per turn of the loop. */
#pragma once

#include <uv.h>

#include "daemon/gate.h"

enum { READ_BYTES = 64 * 1024 };

struct sockets {
    uv_loop_t *loop;
    struct node *node;
    struct gate gate;
    uv_tcp_t listener;
    struct list all;
    struct endpoint peers[NODES_MAX];
    unsigned attempts[NODES_MAX]; /* Which key to offer each peer. */
    char input[READ_BYTES];
    struct buffer decrypted;
};

/* Looks up an address. Unless `secure`, refuses one that is not on this machine's loopback. */
bool sockets_resolve(const struct address *address, bool secure, union socket_address *found,
                     struct error *err);

/* Open the gate first. Even on failure, end with sockets_close() and run the loop. */
bool sockets_listen(struct sockets *s, uv_loop_t *loop, const struct address *address,
                    struct error *err);
/* Makes the node's dials, and writes its output. */
void sockets_flush(struct sockets *s);
void sockets_close(struct sockets *s);
