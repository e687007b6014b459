/* Seeded random numbers (SplitMix64), so that a run can be replayed. Not for secrets. */
#pragma once

#include <stdint.h>

struct rng {
    uint64_t state;
};

static inline uint64_t rng_next(struct rng *r)
{
    uint64_t z = r->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

/* Both ends included. */
static inline int64_t rng_between(struct rng *r, int64_t least, int64_t most)
{
    return least + (int64_t)(rng_next(r) % ((uint64_t)(most - least) + 1));
}

/* From 0 up to, but never, 1. */
static inline double rng_fraction(struct rng *r)
{
    return (double)(rng_next(r) >> 11) * 0x1p-53;
}
