/* A satellite's position and clock from its broadcast ephemeris. The model and its symbols are
 * those of IS-GPS-200, which Galileo shares. */
#pragma once

#include "gnss/geodesy.h"
#include "gnss/observation.h"

struct angle {
    double sin, cos;
};

struct ephemeris {
    int satellite;
    bool healthy;
    bool fallback; /* Galileo's F/NAV, which says nothing of the health of E1. */
    struct gps_time toc, toe, sent;
    double af0, af1, af2;
    double sqrt_a, e, m0, delta_n, omega0, omega_dot, i_dot;
    struct angle perigee, i0;
    double cuc, cus, crc, crs, cic, cis;
    double accuracy_m;
    double l1_delay_s;       /* The group delay of L1, against the broadcast clock. */
    double tgd_s, e5b_bgd_s; /* `tgd_s` is GPS's TGD, or Galileo's BGD for E5a. */
};

struct satellite_state {
    struct vec3 position_m; /* In the Earth's frame at the moment of sending. */
    double clock_m;         /* How far its L1 signal runs ahead of system time. */
};

static inline struct angle angle_of(double radians)
{
    return (struct angle){sin(radians), cos(radians)};
}

/* The state when the satellite sent a signal that arrived at `tag` with `range_m`. The receiver's
 * clock offset is in both, and cancels. */
struct satellite_state orbit_at_sending(const struct ephemeris *e, struct gps_time tag,
                                        double range_m);

/* How much later than L1 the satellite sends `band`. */
double orbit_band_delay_m(const struct ephemeris *e, enum band band);
