/* Random executions, in which messages overtake each other, arrive twice or never, and physical
 * clocks jump both ways. Happens-before is worked out from its definition, with no clock. */
#include "unit.h"

#include "base/hybrid_clock.h"
#include "base/lamport.h"
#include "base/rng.h"
#include "base/vector_clock.h"

enum { RUNS = 500, EVENTS = 64, PROCESSES_MAX = 9, SKEW_NS = 50 };

struct event {
    uint64_t causes; /* Bit n: event n happened before this one. */
    int64_t physical_ns;
    struct lamport lamport;
    struct hybrid_time hybrid;
    uint64_t vector[PROCESSES_MAX];
};

static void execute(uint64_t seed, struct event events[static EVENTS])
{
    struct rng rng = {seed};
    int64_t processes = rng_between(&rng, 1, PROCESSES_MAX);
    struct event states[PROCESSES_MAX] = {0};
    for (int i = 0; i < EVENTS; i++) {
        size_t self = (size_t)rng_between(&rng, 0, processes - 1);
        struct event *e = &states[self];
        e->physical_ns = 1000 + i + rng_between(&rng, 0, SKEW_NS);
        if (i > 0 && rng_fraction(&rng) < 0.5) {
            int64_t sent = rng_between(&rng, 0, i - 1);
            e->causes |= events[sent].causes | UINT64_C(1) << sent;
            lamport_receive(&e->lamport, events[sent].lamport.time);
            vector_receive(e->vector, self, events[sent].vector, PROCESSES_MAX);
            hybrid_receive(&e->hybrid, e->physical_ns, events[sent].hybrid);
        } else {
            lamport_tick(&e->lamport);
            vector_tick(e->vector, self);
            hybrid_tick(&e->hybrid, e->physical_ns);
        }
        events[i] = *e;
        e->causes |= UINT64_C(1) << i;
    }
}

static enum causal_order true_order(const struct event *events, int a, int b)
{
    return a == b                      ? CAUSAL_SAME
           : events[b].causes >> a & 1 ? CAUSAL_BEFORE
           : events[a].causes >> b & 1 ? CAUSAL_AFTER
                                       : CAUSAL_CONCURRENT;
}

static void for_all_pairs(void (*check)(const struct event *, const struct event *,
                                        enum causal_order))
{
    size_t seen[CAUSAL_CONCURRENT + 1] = {0};
    for (uint64_t seed = 0; seed < RUNS; seed++) {
        struct event events[EVENTS];
        execute(seed, events);
        for (int pair = 0; pair < EVENTS * EVENTS; pair++) {
            enum causal_order order = true_order(events, pair / EVENTS, pair % EVENTS);
            check(&events[pair / EVENTS], &events[pair % EVENTS], order);
            seen[order]++;
        }
    }
    assert_true(seen[CAUSAL_BEFORE] > 100000 && seen[CAUSAL_CONCURRENT] > 100000);
}

static void check_scalars(const struct event *a, const struct event *b, enum causal_order order)
{
    if (order != CAUSAL_BEFORE)
        return;
    assert_true(a->lamport.time < b->lamport.time);
    assert_true(hybrid_before(a->hybrid, b->hybrid));
}

TEST(a_cause_has_the_lower_lamport_and_hybrid_time)
{
    for_all_pairs(check_scalars);
}

static void check_vectors(const struct event *a, const struct event *b, enum causal_order order)
{
    assert_int_equal(vector_compare(a->vector, b->vector, PROCESSES_MAX), order);
}

TEST(vector_order_is_exactly_happens_before)
{
    for_all_pairs(check_vectors);
}

TEST(hybrid_time_leads_the_physical_clock_by_no_more_than_the_skew)
{
    for (uint64_t seed = 0; seed < RUNS; seed++) {
        struct event events[EVENTS];
        execute(seed, events);
        for (const struct event *e = events; e < events + EVENTS; e++)
            assert_in_range(e->hybrid.physical_ns, e->physical_ns, e->physical_ns + SKEW_NS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cause_has_the_lower_lamport_and_hybrid_time),
        cmocka_unit_test(vector_order_is_exactly_happens_before),
        cmocka_unit_test(hybrid_time_leads_the_physical_clock_by_no_more_than_the_skew),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
