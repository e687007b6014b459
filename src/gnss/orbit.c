#include "gnss/orbit.h"

static const double GM_M3_PER_S2[SYSTEM_COUNT] = {3.986005e14, 3.986004418e14};

static struct angle angle_sum(struct angle a, struct angle b)
{
    return (struct angle){a.sin * b.cos + a.cos * b.sin, a.cos * b.cos - a.sin * b.sin};
}

/* Nearly every turn here is so small that a short series is exact, and much faster than sin(). */
static inline struct angle turn(struct angle a, double by)
{
    if (fabs(by) > 0.03)
        return angle_sum(a, angle_of(by));
    double square = by * by;
    return angle_sum(
        a, (struct angle){by * (1 - square * (1 / 6.0 - square * (1 / 120.0))),
                          1 - square * (0.5 - square * (1 / 24.0 - square * (1 / 720.0)))});
}

/* Solves Kepler's equation, M = E - e sin E, by Newton's method. */
static struct angle eccentric_anomaly(double mean_anomaly, double e)
{
    struct angle anomaly = angle_of(mean_anomaly);
    double lead = 0, step = 1;
    for (int i = 0; i < 20 && fabs(step) > 1e-5; i++) { /* The next step is under e * step^2. */
        step = (e * anomaly.sin - lead) / (1 - e * anomaly.cos);
        lead += step;
        anomaly = turn(anomaly, step);
    }
    return anomaly;
}

static double clock_polynomial_s(const struct ephemeris *e, double since_toc)
{
    return e->af0 + since_toc * (e->af1 + since_toc * e->af2);
}

struct satellite_state orbit_at_sending(const struct ephemeris *e, struct gps_time tag,
                                        double range_m)
{
    double since_toc = gps_seconds_since(tag, e->toc) - range_m * (1 / LIGHT_M_PER_S);
    double clock_s = clock_polynomial_s(e, since_toc);
    double t = since_toc - clock_s + gps_seconds_since(e->toc, e->toe);

    double a = e->sqrt_a * e->sqrt_a, root_gm = sqrt(GM_M3_PER_S2[satellite_system(e->satellite)]);
    double motion = root_gm / (a * e->sqrt_a) + e->delta_n;
    struct angle eccentric = eccentric_anomaly(e->m0 + motion * t, e->e);
    double nearness = 1 - e->e * eccentric.cos;
    struct angle true_anomaly = {sqrt(1 - e->e * e->e) * eccentric.sin / nearness,
                                 (eccentric.cos - e->e) / nearness};

    struct angle u = angle_sum(true_anomaly, e->perigee), twice = angle_sum(u, u);
    u = turn(u, e->cus * twice.sin + e->cuc * twice.cos);
    double r = a * nearness + e->crs * twice.sin + e->crc * twice.cos;
    struct angle tilt = turn(e->i0, e->i_dot * t + e->cis * twice.sin + e->cic * twice.cos);
    struct angle node = angle_of(e->omega0 + (e->omega_dot - EARTH_RAD_PER_S) * t -
                                 EARTH_RAD_PER_S * 1e-9 * (double)(e->toe.ns % NS_PER_WEEK));

    double x = r * u.cos, y = r * u.sin;
    double relativity_m = -2 / LIGHT_M_PER_S * root_gm * e->e * e->sqrt_a * eccentric.sin;
    return (struct satellite_state){
        .position_m = {x * node.cos - y * tilt.cos * node.sin,
                       x * node.sin + y * tilt.cos * node.cos, y * tilt.sin},
        .clock_m = (clock_s - e->l1_delay_s) * LIGHT_M_PER_S + relativity_m,
    };
}

double orbit_band_delay_m(const struct ephemeris *e, enum band band)
{
    /* GPS L5's own delay is not in the legacy message. It is close to L1's. */
    if (band == BAND_L5)
        return 0;
    return (band_dispersion(band) - 1) * (band == BAND_E5B ? e->e5b_bgd_s : e->tgd_s) *
           LIGHT_M_PER_S;
}
