/* Hashes users' names under a random secret, so that no choice of names degrades an index. */
#pragma once

#include <xxhash.h>

#include "base/bytes.h"
#include "base/rng.h"

struct hasher {
    uint64_t secret[24];
};

static inline void hasher_init(struct hasher *h, struct rng *rng)
{
    for (size_t i = 0; i < COUNT_OF(h->secret); i++)
        h->secret[i] = rng_next(rng);
}

static inline uint64_t hasher_hash(const struct hasher *h, struct bytes b)
{
    return XXH3_64bits_withSecret(b.data, b.size, h->secret, sizeof h->secret);
}

/* Of something that belongs to a name whose hash is known. */
static inline uint64_t hasher_pair(const struct hasher *h, uint64_t name_hash, struct bytes b)
{
    return name_hash + 3 * hasher_hash(h, b);
}
