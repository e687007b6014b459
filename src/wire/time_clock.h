/* The software clock: the hardware clock, corrected in offset and rate, with a bound on its error.
 * The daemon and every reader of the time page compute the time with this one function. */
#pragma once

#include "base/units.h"

enum time_reference { REFERENCE_NONE, REFERENCE_UTC, REFERENCE_CLUSTER };

/* The best that is known of the reference time. It jumps when more becomes known. Rates here are
 * plain fractions: 1e-6 is 1 ppm. */
struct time_target {
    int64_t reference; /* An enum time_reference. */
    struct mono_time at;
    int64_t offset_ns; /* The reference minus the hardware clock. */
    double rate;
    double below_ns, above_ns; /* How much less, and more, the true offset may be. */
    double drift;              /* How fast both grow. */

    /* From then on the reference itself may move: a leap second, or a master that steers. */
    struct mono_time firm_until;
    double lapse_ns, lapse_drift;

    struct span suspended; /* How long the machine had slept, in all, when this was known. */
};

/* Follows a target without ever going back. All zeroes is a clock that has no time yet. */
struct time_clock {
    struct time_target target;
    int64_t lag_ns; /* How far the clock was behind the target at target.at. */
    double slew;    /* How fast it makes that up. Has the sign of lag_ns. */
};

struct time_reading {
    struct utc_time now, earliest, latest;
};

/* How far `now` may be from the truth. */
static inline struct span time_reading_error(const struct time_reading *r)
{
    int64_t below_ns = r->now.ns - r->earliest.ns, above_ns = r->latest.ns - r->now.ns;
    return (struct span){below_ns > above_ns ? below_ns : above_ns};
}

/* A sleep is timed by the battery clock, which ticks in whole seconds and is not calibrated. */
static inline double time_sleep_error_ns(struct span slept)
{
    return slept.ns > NS_PER_MS ? 2e9 + (double)slept.ns * 500e-6 : 0;
}

/* The target's best guess. */
static inline struct utc_time time_target_read(const struct time_target *t, struct mono_time now)
{
    return (struct utc_time){now.ns + t->offset_ns +
                             (int64_t)(t->rate * (double)mono_since(now, t->at).ns)};
}

/* How much wider than at t->at the bound is, on each side. */
static inline double time_target_widening_ns(const struct time_target *t, struct mono_time now)
{
    double wider_ns = t->drift * __builtin_fabs((double)mono_since(now, t->at).ns);
    if (!mono_before(now, t->firm_until))
        wider_ns += t->lapse_ns + t->lapse_drift * (double)mono_since(now, t->firm_until).ns;
    return wider_ns;
}

/* `suspended` is how long the machine has slept by `now`, in all. */
static inline struct time_reading time_clock_read(const struct time_clock *c, struct mono_time now,
                                                  struct span suspended)
{
    const struct time_target *t = &c->target;
    double age_ns = (double)mono_since(now, t->at).ns, gained_ns = t->rate * age_ns;
    double slewed_ns = c->slew * age_ns;
    if (__builtin_fabs(slewed_ns) > __builtin_fabs((double)c->lag_ns))
        slewed_ns = (double)c->lag_ns;
    double wider_ns = 2 + time_target_widening_ns(t, now) +
                      time_sleep_error_ns((struct span){suspended.ns - t->suspended.ns});

    /* One rounding for both corrections: two could take the clock back by a nanosecond. */
    int64_t base_ns = now.ns + t->offset_ns;
    int64_t now_ns = base_ns - c->lag_ns + (int64_t)(gained_ns + slewed_ns);
    int64_t low_ns = base_ns + (int64_t)(gained_ns - t->below_ns - wider_ns);
    int64_t high_ns = base_ns + (int64_t)(gained_ns + t->above_ns + wider_ns);
    return (struct time_reading){
        {now_ns}, {low_ns < now_ns ? low_ns : now_ns}, {high_ns > now_ns ? high_ns : now_ns}};
}

/* The bound on the error of time_target_read(). */
double time_target_error_ns(const struct time_target *t, struct mono_time now);

/* Steps to the first target. It slews to later ones, unless it is far behind. */
void time_clock_follow(struct time_clock *c, struct mono_time now, const struct time_target *t);

const char *time_reference_name(int64_t reference);
