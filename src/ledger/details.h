/* What a client may say about itself in a LOCK. Most say nothing, so it is stored encoded. */
#pragma once

#include "base/codec.h"
#include "wire/limits.h"

/* A lock's mode is a number of slots, or one of these. Shared is one slot more than can be asked
 * for, so it mixes with no other mode. */
enum { SLOTS_EXCLUSIVE = 0, SLOTS_SHARED = SLOTS_MAX + 1 };

enum { DETAILS_BYTES_MAX = LOCK_VALUE_MAX + LOCK_OWNER_MAX + 2 * LOCK_LABEL_MAX + 64 };

struct details {
    struct bytes value, owner, host, label;
    int64_t pid, weight;
};

/* They come last in a message: no details are no bytes. */
void details_put(struct buffer *out, const struct details *d);
void details_take(struct reader *in, struct details *d);

static inline struct details details_of(struct bytes encoded)
{
    struct details d;
    details_take(&(struct reader){.rest = encoded}, &d);
    return d;
}
