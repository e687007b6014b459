/* One offset, rate and error bound from the samples of several sources.
 *
 * The bound and the estimate are found apart. The bound assumes only that most sources are right
 * and that the rate stays near its estimate. The estimate is statistics, and stays inside it. */
#pragma once

#include "time/selection.h"

#define MAX_DRIFT_DEFAULT_PPB 15e3

enum verdict {
    VERDICT_NONE,      /* No samples. */
    VERDICT_USED,      /* Part of the estimate. */
    VERDICT_OUTLIER,   /* Possibly right, but far from the others. */
    VERDICT_FALSE,     /* Cannot be right if the majority is. */
    VERDICT_SILENT,    /* Its samples are old. */
    VERDICT_UNDECIDED, /* There is no majority to judge it by. */
};

struct estimate {
    struct mono_time at;
    int64_t offset_ns;         /* The reference minus the local clock. */
    double below_ns, above_ns; /* The true offset is no further from `offset_ns` than this. */
    struct ageing ageing;
};

struct estimator_source {
    struct track *track; /* NULL without samples. */
    enum verdict verdict;
    bool was_out;
    double bias_ns; /* Its usual distance from the other sources in use. */
    unsigned bias_samples;
};

struct estimator {
    double max_drift_ppb;
    bool valid; /* Whether there is an `estimate`. Once true, it stays so. */
    struct estimate estimate;
    struct estimator_source sources[TIME_SOURCES_MAX];
    struct filter *joint; /* Fed by all sources in use. NULL until there are two. */
    bool joint_current;
};

void estimator_init(struct estimator *e, double max_drift_ppb);
/* Frees its memory, and leaves it as new. */
void estimator_clear(struct estimator *e);

/* `awaited` sources have not answered yet, but may still outvote those that have. Returns whether
 * the estimate was renewed. */
bool estimator_add(struct estimator *e, size_t source, const struct sample *s, size_t awaited);
/* Renews the estimate with no new sample, and awaits no source. */
bool estimator_decide(struct estimator *e, struct mono_time at);
void estimator_forget(struct estimator *e, size_t source);
/* The source has stopped answering. Its next sample undoes this. */
void estimator_silence(struct estimator *e, size_t source);
/* A silent source may be about to answer, so its old interval votes until then. */
void estimator_await(struct estimator *e, size_t source, struct mono_time until);

/* The reference has jumped by a known amount: a leap second. */
void estimator_shift(struct estimator *e, struct span by);

/* The same estimate, carried to another moment. */
struct estimate estimate_at(const struct estimate *e, struct mono_time at);

/* `e` is of another machine's hardware clock. Gives a time that is `offset_ns` ahead of that clock
 * to within `error_ns`, and that ages against it as given. */
struct estimate estimate_through(struct estimate e, int64_t offset_ns, double error_ns,
                                 struct ageing ageing);

static inline double estimate_error_ns(const struct estimate *e)
{
    return e->below_ns > e->above_ns ? e->below_ns : e->above_ns;
}

/* What one source says by itself. It must have samples. */
struct estimate estimator_source_estimate(const struct estimator *e, size_t source);
