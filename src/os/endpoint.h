/* The socket addresses of one HOST:PORT. Names are looked up on a thread, so that a slow resolver
 * delays neither the other servers nor a renewal. */
#pragma once

#include <netinet/in.h>

#include "base/address.h"
#include "base/units.h"

enum { ENDPOINT_ADDRESSES_MAX = 8 };

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct endpoint {
    struct address address;
    union socket_address found[ENDPOINT_ADDRESSES_MAX];
    size_t count, next; /* found[next] is the one to try. */
    int lookup_fd;      /* Readable when the lookup has ended; -1 if none is running. */
    struct mono_time look_again;
};

void endpoint_init(struct endpoint *e, const struct address *address);
/* Starts a lookup, unless the host is a number or was looked up a moment ago. */
void endpoint_look_up(struct endpoint *e, struct mono_time now);
/* Call when `lookup_fd` is readable. A failed lookup leaves the earlier addresses in place. */
bool endpoint_finish_lookup(struct endpoint *e, struct error *err);
void endpoint_abandon_lookup(struct endpoint *e);
/* Moves to the next address. Returns false when that starts the list again. */
bool endpoint_advance(struct endpoint *e);
