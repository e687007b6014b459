/* What the satellites broadcast: their orbits and clocks, and the ionosphere. */
#pragma once

#include <stddef.h>

#include "gnss/atmosphere.h"
#include "gnss/orbit.h"

/* All zeroes is empty. */
struct navigation {
    struct ephemeris *ephemerides;
    size_t count, capacity;
    size_t first[SATELLITE_COUNT + 1]; /* Each satellite's place in `ephemerides`. */
    struct klobuchar *ionospheres;
    size_t ionosphere_count, ionosphere_capacity;
    int leap_seconds; /* 0 if unknown. */
};

void navigation_add(struct navigation *n, const struct ephemeris *e);
void navigation_add_ionosphere(struct navigation *n, const struct klobuchar *model);
/* Call after the last addition, and before any look-up. */
void navigation_index(struct navigation *n);
void navigation_free(struct navigation *n);

/* The best ephemeris for that moment, which may say that the satellite is unhealthy, or NULL. */
const struct ephemeris *navigation_find(const struct navigation *n, int satellite,
                                        struct gps_time t);
/* NULL if none was broadcast. */
const struct klobuchar *navigation_ionosphere(const struct navigation *n, struct gps_time t);
/* The first and last reference times. There must be an ephemeris. */
void navigation_span(const struct navigation *n, struct gps_time *first, struct gps_time *last);
