/* A satellite as seen from an assumed position: what its range should be, and how sure that is. */
#pragma once

#include "gnss/navigation.h"

struct sighting {
    const struct observation *observation;
    const struct ephemeris *ephemeris;
    struct satellite_state state;

    struct vec3 toward;
    double sin_elevation;
    double expected_m; /* On L1, but for the ionosphere and the receiver's clock. */
    double troposphere_slant;
    struct ionosphere_path ionosphere;
    double ionosphere_error_m; /* The model's standard error, for a vertical path. */
    double noisiness; /* Variance of its measurements, over that of a strong signal overhead. */
};

/* An assumed position, and the atmosphere above it. */
struct viewpoint {
    struct gps_time time;
    struct vec3 position_m;
    struct place place;
    double troposphere_m;
    const struct klobuchar *ionosphere; /* NULL if none was broadcast. */
};

struct viewpoint viewpoint_at(const struct navigation *n, struct vec3 position_m,
                              struct gps_time time);

/* Fills in the members after `state`. */
void sighting_look(struct sighting *s, const struct viewpoint *from);

/* The error in range that the satellite itself owns up to, which is a cautious figure. */
double sighting_stated_error_m(const struct sighting *s);
