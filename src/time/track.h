/* What is known about one source: an interval that holds its time for certain, and a best guess.
 * An offset is always the source's time minus the local clock. */
#pragma once

#include "time/delays.h"
#include "time/filter.h"

#define UNKNOWN_RATE_PPB 500e3 /* The worst clock that NTP allows for. */
#define SIGMAS 4.0             /* So many standard deviations count as a limit. */

/* Cristian, NTP and Berkeley all measure with these four timestamps. */
struct exchange {
    struct mono_time sent;    /* T1 */
    struct utc_time received; /* T2 */
    struct utc_time replied;  /* T3 */
    struct mono_time arrived; /* T4 */
};

static inline struct span exchange_round_trip(const struct exchange *x)
{
    return (struct span){mono_since(x->arrived, x->sent).ns - (x->replied.ns - x->received.ns)};
}

#define EXCHANGE_MAX_NS (86400 * NS_PER_S)

/* The source cannot have held the request for longer than we waited, give or take the rates. */
static inline bool exchange_is_possible(const struct exchange *x)
{
    int64_t took_ns = mono_since(x->arrived, x->sent).ns, held_ns = x->replied.ns - x->received.ns;
    return took_ns < EXCHANGE_MAX_NS && held_ns > -NS_PER_US && held_ns <= took_ns + took_ns / 1000;
}

struct sample {
    struct exchange exchange;
    struct span source_error; /* How wrong the source says that it may be. */
    struct span min_delay;    /* No packet travels one way in less. */
    struct span fresh_for;    /* With no newer sample by then, the source counts as silent. */
};

/* The offset lies between these two, both counted from an origin that the context gives. */
struct interval {
    double low_ns, high_ns;
};

static inline bool intervals_overlap(struct interval a, struct interval b)
{
    return a.low_ns <= b.high_ns && b.low_ns <= a.high_ns;
}

/* How intervals move and widen as time passes. */
struct ageing {
    double rate_ppb, drift_ppb;
};

struct track {
    uint64_t samples;
    unsigned surprises; /* Samples in a row that the filter could not explain. */
    unsigned conflicts; /* Samples in a row that lay outside `certain`. */
    struct mono_time fresh_until;
    double reach_ns;  /* How wrong it may be at best: half the shortest trip, and its own error. */
    double jitter_ns; /* How far samples usually fall from the prediction. */

    struct mono_time at; /* When the intervals hold. */
    int64_t origin_ns;
    struct interval certain;
    struct interval claimed;   /* `certain`, widened to hold the samples that conflict with it. */
    struct mono_time first_at; /* Of the first sample that went into `certain`. */
    double first_width_ns;

    struct filter filter;
    struct delays delays;
};

/* Moves the intervals on to `to`. */
void track_age(struct track *t, struct mono_time to, struct ageing ageing);

/* Age the track to the sample's arrival first. Returns whether the sample looked like the ones
 * before; if so, `seen` is what the filter was told. */
bool track_add(struct track *t, const struct sample *s, struct ageing ageing,
               struct observation *seen);

/* How wrong a rate from these samples could be, if their errors were not noise but a trend: a
 * queue that slowly fills, or a server that is still finding the time itself. */
double track_rate_doubt_ppb(const struct track *t);

/* The source's time has jumped by a known amount: a leap second. */
void track_shift(struct track *t, struct span by);
