#include <stdlib.h>

#include "base/check.h"
#include "base/rng.h"
#include "load/histogram.h"
#include "unit.h"

static int compare(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

TEST(quantiles_match_a_sorted_list_at_every_scale)
{
    static struct histogram h;
    int64_t values[1024];
    struct rng rng = {1};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        values[i] = (int64_t)(rng_next(&rng) >> rng_between(&rng, 1, 63));
        histogram_add(&h, (struct span){values[i]});
    }
    qsort(values, COUNT_OF(values), sizeof values[0], compare);
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        int64_t found = histogram_quantile(&h, (double)(i + 1) / 1024).ns;
        assert_true(llabs(found - values[i]) <= values[i] / 250);
    }
    assert_int_equal(h.longest.ns, values[COUNT_OF(values) - 1]);
}

TEST(an_empty_histogram_gives_zero)
{
    static struct histogram h;
    assert_int_equal(histogram_quantile(&h, 0.5).ns, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_match_a_sorted_list_at_every_scale),
        cmocka_unit_test(an_empty_histogram_gives_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
