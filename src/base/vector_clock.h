/* A vector clock: an array with one count of events for each process. Comparing two tells exactly
 * whether one event can have caused the other. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum causal_order { CAUSAL_SAME, CAUSAL_BEFORE, CAUSAL_AFTER, CAUSAL_CONCURRENT };

/* For a local event, or a send, of process `self`. */
static inline void vector_tick(uint64_t *clock, size_t self)
{
    clock[self]++;
}

/* For the receipt of a message that was sent at `sent`. */
static inline void vector_receive(uint64_t *clock, size_t self, const uint64_t *sent, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (sent[i] > clock[i])
            clock[i] = sent[i];
    vector_tick(clock, self);
}

/* CAUSAL_BEFORE if `a` happened before `b`. */
static inline enum causal_order vector_compare(const uint64_t *a, const uint64_t *b, size_t size)
{
    unsigned order = CAUSAL_SAME;
    for (size_t i = 0; i < size; i++)
        order |= a[i] < b[i] ? CAUSAL_BEFORE : a[i] > b[i] ? CAUSAL_AFTER : CAUSAL_SAME;
    return (enum causal_order)order;
}
