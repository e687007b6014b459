/* What NTP makes of an address, lookups on the loop, and handles that free themselves. */
#pragma once

#include <uv.h>

#include "os/endpoint.h"

/* As rate_limit_allows() takes it. */
uint64_t net_address_client(const union socket_address *a);
uint32_t net_address_reference_id(const union socket_address *a);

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
