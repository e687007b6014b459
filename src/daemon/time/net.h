/* Socket addresses, finding them, and handles that free themselves. */
#pragma once

#include <uv.h>

#include "os/endpoint.h"

static inline socklen_t net_address_size(const union socket_address *a)
{
    return a->any.sa_family == AF_INET ? sizeof a->v4 : sizeof a->v6;
}

/* An IPv4 address equals its IPv6 form, in which a socket on [::] sees it. */
bool net_address_equal(const union socket_address *a, const union socket_address *b);
bool net_address_is_loopback(const union socket_address *a);
bool net_address_is_wildcard(const union socket_address *a);
bool net_address_is_multicast(const union socket_address *a);
/* As rate_limit_allows() takes it. */
uint64_t net_address_client(const union socket_address *a);
uint32_t net_address_reference_id(const union socket_address *a);
struct address net_address_named(const union socket_address *a);

/* The first address. It may block, so it is for start-up. */
bool net_resolve_now(const struct address *name, union socket_address *out, struct error *err);

/* `count` is 0, and `why` says why, if it failed. */
typedef void net_resolved(void *context, const union socket_address *found, size_t count,
                          const char *why);
struct net_lookup;

/* Returns NULL if it has already called `done`, as it does for a number. Otherwise the lookup lasts
 * until it calls `done` or is cancelled. */
struct net_lookup *net_resolve(uv_loop_t *loop, const struct address *name, net_resolved *done,
                               void *context);
void net_lookup_cancel(struct net_lookup *lookup);

uv_timer_t *net_timer_new(uv_loop_t *loop, void *data);
/* Closes a handle that starts a block from malloc(), and later frees the block. Takes NULL. */
void net_close(void *handle);
