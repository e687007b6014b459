#include "load/histogram.h"

#include <math.h>

#include "base/check.h"

enum { STEPS = 1 << HISTOGRAM_STEP_BITS };

/* Each power of two is cut into STEPS buckets. Values below 2 * STEPS have one each. */
static int bucket_of(int64_t ns)
{
    int shift = 63 - __builtin_clzll((uint64_t)ns | STEPS) - HISTOGRAM_STEP_BITS;
    return shift * STEPS + (int)(ns >> shift);
}

static int64_t middle_ns(int bucket)
{
    int shift = bucket < STEPS ? 0 : bucket / STEPS - 1;
    return ((int64_t)(bucket - shift * STEPS) << shift) + (INT64_C(1) << shift) / 2;
}

void histogram_add(struct histogram *h, struct span value)
{
    BATON_ASSERT(value.ns >= 0);
    h->counts[bucket_of(value.ns)]++;
    h->total++;
    if (value.ns > h->longest.ns)
        h->longest = value;
}

struct span histogram_quantile(const struct histogram *h, double fraction)
{
    BATON_ASSERT(fraction > 0 && fraction <= 1);
    int64_t rank = (int64_t)ceil(fraction * (double)h->total);
    int bucket = 0;
    for (int64_t seen = h->counts[0]; seen < rank;)
        seen += h->counts[++bucket];
    int64_t ns = middle_ns(bucket);
    return ns < h->longest.ns ? (struct span){ns} : h->longest;
}
