/* A simulated computer, as the network sees it, with a clock of its own. */
#pragma once

#include "base/units.h"
#include "base/view.h"

/* Two clocks that are this far off, each its own way, differ by the 1% that leases allow for. */
enum { DRIFT_MAX_PPM = 4975, SITES_MAX = 64 };

struct site {
    char name[NODE_NAME_MAX + 1];
    int index;
    int64_t origin_ns; /* What its clock read at true time 0. */
    int drift_ppm;     /* Positive: it runs fast. */
    uint64_t cut;      /* Bit n: what it sends to site n is dropped. */
    bool off;          /* It neither sends nor answers. */
    bool paused;       /* Its process stands still, while its clock and its kernel go on. */
    struct span lag;   /* Up to this much is added to the delay of what it sends. */
};

/* What its clock reads at a true time. */
static inline struct mono_time site_clock(const struct site *s, struct mono_time t)
{
    return (struct mono_time){s->origin_ns + t.ns + t.ns * s->drift_ppm / 1000000};
}

/* The true time at which its clock has just reached `reading`. */
static inline struct mono_time site_when(const struct site *s, struct mono_time reading)
{
    if (reading.ns == MONO_NEVER.ns)
        return MONO_NEVER;
    double elapsed_ns = (double)(reading.ns - s->origin_ns);
    struct mono_time t = {(int64_t)(elapsed_ns / (1 + s->drift_ppm * 1e-6))};
    while (mono_before(site_clock(s, t), reading))
        t.ns++;
    return t;
}
