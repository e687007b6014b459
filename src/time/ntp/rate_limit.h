/* A limit on how often each client is answered, in fixed memory. */
#pragma once

#include "base/bytes.h"
#include "base/units.h"

enum { RATE_LIMIT_SLOTS = 4096 };

/* Clients that share a slot share its allowance. The seed keeps anyone from arranging that. */
struct rate_limit {
    uint64_t seed;
    struct span interval; /* Between requests, in the long run. */
    int burst;
    struct mono_time paid_until[RATE_LIMIT_SLOTS];
};

struct rate_limit *rate_limit_new(uint64_t seed, struct span interval, int burst);

/* `client` is an IPv4 address, or the first half of an IPv6 one, since a host owns all the rest. */
bool rate_limit_allows(struct rate_limit *r, uint64_t client, struct mono_time now);
