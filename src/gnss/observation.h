/* Satellites, their signals, and what a receiver measured of them. */
#pragma once

#include "gnss/gps_time.h"

#define LIGHT_M_PER_S 299792458.0

enum gnss_system { SYSTEM_GPS, SYSTEM_GALILEO, SYSTEM_COUNT };
#define SYSTEM_LETTERS "GE"
#define ALL_SYSTEMS ((1U << SYSTEM_COUNT) - 1)

/* A satellite is a number below SATELLITE_COUNT. */
enum { MAX_PRN = 36, SATELLITE_COUNT = SYSTEM_COUNT * MAX_PRN };

static inline int satellite_of(enum gnss_system system, int prn)
{
    return (int)system * MAX_PRN + prn - 1;
}

static inline enum gnss_system satellite_system(int satellite)
{
    return (enum gnss_system)(satellite / MAX_PRN);
}

static inline int satellite_prn(int satellite)
{
    return satellite % MAX_PRN + 1;
}

/* The signals on a second frequency, best first. A receiver delays each by its own amount. */
enum band { BAND_L2P, BAND_L2C, BAND_L5, BAND_E5B, BAND_E5A, BAND_COUNT };

#define L1_HZ 1575.42e6

static inline double band_hz(enum band band)
{
    return band == BAND_L2P || band == BAND_L2C ? 1227.60e6
           : band == BAND_E5B                   ? 1207.14e6
                                                : 1176.45e6;
}

/* How many times longer the ionosphere delays this band than L1. */
static inline double band_dispersion(enum band band)
{
    return L1_HZ * L1_HZ / (band_hz(band) * band_hz(band));
}

/* What was not measured is 0. */
struct signal {
    double range_m;
    double phase_m;
    double rate_m_per_s; /* From the Doppler shift; positive while the range grows. */
    double cn0_dbhz;
    bool lost_lock; /* The phase may have slipped since the last epoch. */
};

struct observation {
    int satellite;
    struct signal first; /* L1 or E1. It always has a range. */
    double p1_range_m;   /* GPS's P(Y) code on L1, to which the broadcast clock refers. */
    struct signal second;
    enum band band; /* Of `second`. */
};

struct epoch {
    struct gps_time tag; /* By the receiver's clock. */
    int count;
    struct observation observations[SATELLITE_COUNT];
};
