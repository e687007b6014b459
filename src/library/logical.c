/* The calls on logical clocks. */
#include <pthread.h>

#include "base/hybrid_clock.h"
#include "base/lamport.h"
#include "base/vector_clock.h"
#include "library/failure.h"

/* One for all clocks, which are then plain numbers that can be saved and sent. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void stay_usable_after_fork(void)
{
    pthread_atfork(lock, unlock, unlock);
}

/* No clock counts so far by itself, and one that took it up could wrap round to 0. */
static bool is_absurd(uint64_t count)
{
    if (count > INT64_MAX)
        failure(BATON_MISUSE, "the received stamp has a count of 2^63 or more, so it is damaged");
    return count > INT64_MAX;
}

enum baton_status baton_lamport_event(uint64_t *clock, uint64_t received, uint64_t *stamp)
{
    if (!clock || !stamp)
        return failure_null(clock ? "the place for the stamp" : "the clock");
    if (is_absurd(received))
        return BATON_MISUSE;
    lock();
    *stamp = *clock = lamport_receive(&(struct lamport){*clock}, received);
    unlock();
    return BATON_OK;
}

enum baton_status baton_vector_event(uint64_t *clock, size_t size, size_t self,
                                     const uint64_t *received, uint64_t *stamp)
{
    if (!clock || !stamp)
        return failure_null(clock ? "the place for the stamp" : "the clock");
    if (self >= size)
        return failure(BATON_MISUSE, "self is %zu, but the clock has %zu counts, numbered from 0",
                       self, size);
    for (size_t i = 0; received && i < size; i++) {
        if (is_absurd(received[i]))
            return BATON_MISUSE;
    }
    lock();
    vector_receive(clock, self, received, received ? size : 0);
    memmove(stamp, clock, size * sizeof *clock);
    unlock();
    return BATON_OK;
}

enum baton_status baton_vector_compare(const uint64_t *a, const uint64_t *b, size_t size,
                                       enum baton_order *order)
{
    static const enum baton_order ORDERS[] = {[CAUSAL_SAME] = BATON_SAME,
                                              [CAUSAL_BEFORE] = BATON_BEFORE,
                                              [CAUSAL_AFTER] = BATON_AFTER,
                                              [CAUSAL_CONCURRENT] = BATON_CONCURRENT};
    if (!a || !b || !order)
        return failure_null(order ? "a stamp" : "the place for the order");
    *order = ORDERS[vector_compare(a, b, size)];
    return BATON_OK;
}

static struct hybrid_time inner(struct baton_hybrid t)
{
    return (struct hybrid_time){t.physical_ns, t.count};
}

enum baton_status baton_hybrid_event(struct baton_hybrid *clock, int64_t now_ns,
                                     const struct baton_hybrid *received,
                                     struct baton_hybrid *stamp)
{
    if (!clock || !stamp)
        return failure_null(clock ? "the place for the stamp" : "the clock");
    if (received && is_absurd(received->count))
        return BATON_MISUSE;
    lock();
    struct hybrid_time time = inner(*clock);
    hybrid_receive(&time, now_ns, received ? inner(*received) : time);
    *stamp = *clock = (struct baton_hybrid){time.physical_ns, time.count};
    unlock();
    return BATON_OK;
}

enum baton_order baton_hybrid_compare(struct baton_hybrid a, struct baton_hybrid b)
{
    return hybrid_before(inner(a), inner(b))   ? BATON_BEFORE
           : hybrid_before(inner(b), inner(a)) ? BATON_AFTER
                                               : BATON_SAME;
}
