/* A satellite's pass, as the smoother follows it: which signals it combines, whether the carrier
 * has been unbroken since the last epoch, and how its two errors change with time. */
#pragma once

#include "gnss/kalman.h"
#include "gnss/sighting.h"

/* A mix is an `enum band`, for that band combined with L1 so that the ionosphere cancels, or: */
enum { MIX_P1_P2 = BAND_COUNT, MIX_GPS_L1, MIX_GALILEO_E1, MIX_COUNT };

/* All zeroes is a satellite that is not being followed. */
struct pass {
    bool active;
    int mix;
    int range_state, carrier_state; /* In the filter. */
    const struct ephemeris *ephemeris;
    double phase_m, rate_m_per_s, modelled_m; /* At the latest epoch. The first two may be 0. */

    /* Of the present epoch. Both measurements are less what the models expect. */
    const struct sighting *sighting;
    double range_m, range_noisiness;
    double ionosphere_slant; /* 0 if the mix is free of it. */
    bool has_carrier, continuous;
    struct kalman_sum range_terms, carrier_terms;
    double carrier_m;     /* From any origin: a step is added to it at each epoch. */
    double step_variance; /* What its error has gained since the last epoch. */
};

void pass_follow(struct pass *p, struct kalman *filter, const struct sighting *s,
                 const struct viewpoint *from, double elapsed_s);
void pass_end(struct pass *p, struct kalman *filter);
