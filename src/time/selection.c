#include "time/selection.h"

#include <math.h>

#include "base/check.h"

static size_t count_holding(const struct interval *intervals, size_t count, double point)
{
    size_t holding = 0;
    for (size_t i = 0; i < count; i++)
        holding += intervals[i].low_ns <= point && point <= intervals[i].high_ns;
    return holding;
}

bool selection_overlap(const struct interval *intervals, size_t count, size_t needed,
                       struct interval *overlap)
{
    *overlap = (struct interval){INFINITY, -INFINITY};
    for (size_t i = 0; i < count; i++) {
        if (count_holding(intervals, count, intervals[i].low_ns) >= needed)
            overlap->low_ns = fmin(overlap->low_ns, intervals[i].low_ns);
        if (count_holding(intervals, count, intervals[i].high_ns) >= needed)
            overlap->high_ns = fmax(overlap->high_ns, intervals[i].high_ns);
    }
    return overlap->low_ns <= overlap->high_ns;
}

bool selection_vote(const struct interval *intervals, size_t count, size_t awaited,
                    struct interval *result)
{
    /* All the wrong sources may be among those that have answered. */
    size_t wrong = (count + awaited - 1) / 2;
    return count > awaited && selection_overlap(intervals, count, count / 2 + 1, result) &&
           selection_overlap(intervals, count, count - wrong, result);
}

static void sort_into(double *sorted, const double *values, size_t count)
{
    BATON_ASSERT(count > 0 && count <= TIME_SOURCES_MAX);
    for (size_t i = 0; i < count; i++) {
        size_t at = i;
        for (; at > 0 && sorted[at - 1] > values[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = values[i];
    }
}

double selection_median(const double *values, size_t count)
{
    double sorted[TIME_SOURCES_MAX] = {0};
    sort_into(sorted, values, count);
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

double selection_middle(const double *values, size_t count)
{
    double sorted[TIME_SOURCES_MAX] = {0};
    sort_into(sorted, values, count);
    double low = sorted[(count - 1) / 2], high = sorted[count / 2];
    return fabs(low) <= fabs(high) ? low : high;
}

double selection_deviation(const double *values, size_t count, double centre)
{
    double distances[TIME_SOURCES_MAX] = {0};
    for (size_t i = 0; i < count; i++)
        distances[i] = fabs(values[i] - centre);
    return selection_middle(distances, count);
}
