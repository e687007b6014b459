/* Deadlines in a binary heap. A timer sits inside the thing that it times. */
#pragma once

#include <stddef.h>

#include "base/units.h"

/* All zeroes is a timer that is not set. */
struct timer {
    struct mono_time at;
    uint32_t position; /* In the heap, from 1. */
};

struct timers {
    struct timer **heap;
    size_t count, capacity;
};

void timers_set(struct timers *t, struct timer *timer, struct mono_time at);
void timers_cancel(struct timers *t, struct timer *timer);
void timers_free(struct timers *t);

static inline struct mono_time timers_next(const struct timers *t)
{
    return t->count ? t->heap[1]->at : MONO_NEVER;
}

/* The earliest timer, if it is due. It stays set. */
static inline struct timer *timers_due(const struct timers *t, struct mono_time now)
{
    return t->count && !mono_before(now, t->heap[1]->at) ? t->heap[1] : NULL;
}
