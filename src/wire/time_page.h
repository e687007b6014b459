/* The time page: a software clock in a file that one daemon writes and any process maps.
 *
 * A sequence lock guards it. Both sides read the hardware clock inside the lock: otherwise a
 * reader could run the old rate past the moment at which the new one starts, and the next reading
 * would be earlier. */
#pragma once

#include <stdatomic.h>
#include <string.h>

#include "wire/time_clock.h"

#define TIME_PAGE_MAGIC "baton time\n"
#define TIME_PAGE_DIRECTORY "/run/baton" /* A user's daemon has $XDG_RUNTIME_DIR/baton instead. */
#define TIME_PAGE_NAME "time-%u"         /* With the daemon's port. */

enum {
    TIME_PAGE_VERSION = 1,
    TIME_PAGE_WORDS = sizeof(struct time_clock) / sizeof(uint64_t),
};

struct time_page {
    char magic[sizeof TIME_PAGE_MAGIC];
    uint32_t version;
    char boot_id[36];          /* The hardware clock starts again at each boot. */
    _Atomic uint64_t sequence; /* Odd during a write. */
    _Atomic uint64_t clock[TIME_PAGE_WORDS];
};

static inline void time_page_begin_write(struct time_page *p)
{
    atomic_fetch_add(&p->sequence, 1);
    atomic_thread_fence(memory_order_seq_cst);
}

static inline void time_page_end_write(struct time_page *p, const struct time_clock *clock)
{
    uint64_t words[TIME_PAGE_WORDS];
    memcpy(words, clock, sizeof words);
    for (int i = 0; i < TIME_PAGE_WORDS; i++)
        atomic_store_explicit(&p->clock[i], words[i], memory_order_relaxed);
    atomic_fetch_add_explicit(&p->sequence, 1, memory_order_release);
}

static inline uint64_t time_page_begin_read(const struct time_page *p)
{
    return atomic_load_explicit(&p->sequence, memory_order_acquire);
}

/* Returns false if a write got in the way. */
static inline bool time_page_end_read(const struct time_page *p, uint64_t begun,
                                      struct time_clock *clock)
{
#pragma GCC unroll 16
    for (int i = 0; i < TIME_PAGE_WORDS; i++) {
        uint64_t word = atomic_load_explicit(&p->clock[i], memory_order_relaxed);
        memcpy((char *)clock + i * sizeof word, &word, sizeof word);
    }
    atomic_thread_fence(memory_order_acquire);
    return begun % 2 == 0 && atomic_load_explicit(&p->sequence, memory_order_relaxed) == begun;
}
