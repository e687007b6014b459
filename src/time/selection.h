/* Choosing among clocks that disagree. */
#pragma once

#include <stddef.h>

#include "time/track.h"

enum { TIME_SOURCES_MAX = 32 };

/* Marzullo's algorithm: from the first to the last point that `needed` intervals hold. */
bool selection_overlap(const struct interval *intervals, size_t count, size_t needed,
                       struct interval *overlap);

/* Where the truth lies if most of the `count` + `awaited` sources are right. Returns false while
 * that says nothing, or no majority agrees. */
bool selection_vote(const struct interval *intervals, size_t count, size_t awaited,
                    struct interval *result);

/* Of at least one, and at most TIME_SOURCES_MAX. */
double selection_median(const double *values, size_t count);

/* The same, but of two middle values it takes the one nearer to 0. */
double selection_middle(const double *values, size_t count);

/* The median distance from `centre`; of two middle distances, the shorter. */
double selection_deviation(const double *values, size_t count, double centre);
