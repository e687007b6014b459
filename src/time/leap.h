/* Leap seconds. Unix time repeats or skips a second at one, which a clock that never goes back
 * cannot do. So the bound takes in that second just before it, and the clock slews afterwards. */
#pragma once

#include "base/units.h"

/* Servers disagree by a second for a moment, so nothing is measured this close to a leap. */
#define LEAP_QUIET_NS (3 * NS_PER_S)

/* All zeroes is none. */
struct leap {
    int seconds;        /* 1 to insert, -1 to delete; 0 once it has been applied. */
    struct utc_time at; /* The midnight that it precedes. */
};

/* The coming midnight, if a leap second can precede it. Otherwise 0, since servers sometimes go on
 * announcing one that is over. */
struct utc_time leap_midnight(struct utc_time now);

static inline bool leap_is_near(const struct leap *l, struct utc_time now)
{
    return l->at.ns && now.ns > l->at.ns - LEAP_QUIET_NS && now.ns < l->at.ns + LEAP_QUIET_NS;
}
