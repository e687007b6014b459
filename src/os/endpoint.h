/* The socket addresses of one HOST:PORT. Names are looked up on a thread, so that a slow resolver
 * delays neither the other servers nor a renewal. */
#pragma once

#include "base/units.h"
#include "os/socket_address.h"

enum { ENDPOINT_ADDRESSES_MAX = 8 };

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

/* The first address of a name. It may block, so it is for start-up. */
bool endpoint_resolve_now(const struct address *name, union socket_address *out, struct error *err);
