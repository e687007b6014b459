/* The socket under a link: one read for each event, and one write for all that is queued. */
#pragma once

#include "load/protocol.h"
#include "tls/tls.h"

struct channel {
    struct load_link link;
    const struct address *server;
    int epoll, socket; /* The socket is -1 while closed. Its events carry this channel. */
    struct buffer in;
    struct tls *tls; /* NULL for plaintext. */
    struct buffer wire;
};

bool channel_open(struct channel *c, struct error *err);
/* Call both, in this order, for each event. The first hands what has arrived to the protocol. */
bool channel_read(struct channel *c, uint32_t events, struct error *err);
bool channel_flush(struct channel *c, struct error *err);
/* Forgets all that is under way. The channel may be opened again. */
void channel_close(struct channel *c);
