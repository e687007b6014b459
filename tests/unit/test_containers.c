/* The index and the timers, against plain arrays. */
#include "unit.h"

#include "base/index.h"
#include "base/rng.h"
#include "base/timers.h"

enum { ITEMS = 5000, STEPS = 100000 };

/* Each half of the run fills up and then drains, so both growing and shrinking happen. */
static bool should_hold(struct rng *rng, int step)
{
    return rng_fraction(rng) < (step % (STEPS / 2) < STEPS / 6 ? 0.9 : 0.01);
}

static size_t count_between(const struct index *x, uint64_t least, uint64_t most)
{
    size_t count = 0;
    for (size_t probe = 0; index_next_between(x, least, most, &probe);)
        count++;
    return count;
}

TEST(an_index_finds_what_it_holds)
{
    static struct {
        uint64_t hash;
        bool held;
    } items[ITEMS];
    struct rng rng = {1};
    struct index x = {0};
    size_t most_capacity = 0;
    for (size_t i = 0; i < ITEMS; i++) /* Some share a hash, and some wrap round the end. */
        items[i].hash = i % 100 == 1 ? UINT64_MAX - i % 3 : rng_next(&rng);

    for (int step = 0; step < STEPS; step++) {
        size_t i = (size_t)rng_between(&rng, 0, ITEMS - 1), probe = 0;
        const void *found;
        do
            found = index_next(&x, items[i].hash, &probe);
        while (found && found != &items[i]);
        assert_int_equal(found != NULL, items[i].held);

        bool hold = should_hold(&rng, step);
        if (hold && !items[i].held)
            index_add(&x, items[i].hash, &items[i]);
        if (!hold && items[i].held)
            index_remove(&x, items[i].hash, &items[i]);
        items[i].held = hold;
        most_capacity = x.capacity > most_capacity ? x.capacity : most_capacity;
        if (step % 100 == 0) {
            uint64_t cut = rng_next(&rng);
            assert_int_equal(count_between(&x, 0, cut) + count_between(&x, cut + 1, UINT64_MAX),
                             x.count);
        }
    }
    assert_true(x.capacity < most_capacity);
    index_free(&x);
}

TEST(timers_give_the_earliest)
{
    static struct timer items[ITEMS];
    struct rng rng = {2};
    struct timers t = {0};
    for (int step = 0; step < STEPS; step++) {
        struct timer *timer = &items[rng_between(&rng, 0, ITEMS - 1)];
        if (should_hold(&rng, step))
            timers_set(&t, timer, (struct mono_time){rng_between(&rng, 1, 5000)});
        else
            timers_cancel(&t, timer);
        if (step % 50 != 0)
            continue;
        struct mono_time earliest = MONO_NEVER;
        for (size_t i = 0; i < ITEMS; i++)
            if (items[i].position)
                earliest = mono_min(earliest, items[i].at);
        assert_int_equal(timers_next(&t).ns, earliest.ns);
        assert_null(timers_due(&t, (struct mono_time){earliest.ns - 1}));
    }
    timers_free(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_index_finds_what_it_holds),
        cmocka_unit_test(timers_give_the_earliest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
