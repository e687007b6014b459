/* Counts of time spans, to within 0.4%, in fixed memory. All zeroes is an empty histogram. */
#pragma once

#include <stdint.h>

#include "base/units.h"

enum { HISTOGRAM_STEP_BITS = 7, HISTOGRAM_BUCKETS = 64 << HISTOGRAM_STEP_BITS };

struct histogram {
    int64_t total;
    struct span longest;
    int64_t counts[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *h, struct span value);
/* The least value that `fraction` of all are no greater than. Zero if there are none. */
struct span histogram_quantile(const struct histogram *h, double fraction);
