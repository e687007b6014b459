/* Models of how much the atmosphere delays a signal. */
#pragma once

#include "gnss/geodesy.h"
#include "gnss/gps_time.h"

/* The ionosphere as GPS broadcasts it. All zeroes gives the night-time delay. */
struct klobuchar {
    struct gps_time from;
    double alpha[4], beta[4];
};

struct ionosphere_path {
    double delay_m; /* On L1. */
    double slant;   /* The delay over that of a vertical path. */
};

/* `sky` is the direction to the satellite: a unit vector of east, north and up. */
struct ionosphere_path ionosphere_path(const struct klobuchar *model, const struct place *place,
                                       struct vec3 sky, struct gps_time t);

/* By the season's mean weather at that latitude. */
double troposphere_zenith_m(const struct place *place, struct gps_time t);

static inline double troposphere_slant(double sin_elevation)
{
    return 1.001 / sqrt(0.002001 + sin_elevation * sin_elevation);
}
