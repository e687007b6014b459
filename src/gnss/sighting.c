#include "gnss/sighting.h"

#define STRONG_SIGNAL_DBHZ 45.0
#define UNMODELLED_IONOSPHERE_M 5.0
#define LOWEST_SIN_ELEVATION 0.03

struct viewpoint viewpoint_at(const struct navigation *n, struct vec3 position_m,
                              struct gps_time time)
{
    struct place place = place_of(position_m);
    return (struct viewpoint){time, position_m, place, troposphere_zenith_m(&place, time),
                              navigation_ionosphere(n, time)};
}

/* Multipath grows towards the horizon, and thermal noise as the signal weakens. */
static double noisiness(double sin_elevation, double cn0_dbhz)
{
    double by_elevation = 0.5 + 0.5 / (sin_elevation * sin_elevation);
    if (cn0_dbhz < 10 || cn0_dbhz > STRONG_SIGNAL_DBHZ) /* Under 10 it is a grade, or missing. */
        return by_elevation;
    double by_strength = expf((float)((STRONG_SIGNAL_DBHZ - cn0_dbhz) * (M_LN10 / 10)));
    return by_strength > by_elevation ? by_strength : by_elevation;
}

void sighting_look(struct sighting *s, const struct viewpoint *from)
{
    static const struct klobuchar NIGHT;
    struct vec3 satellite = s->state.position_m, receiver = from->position_m;
    struct vec3 line = vec3_sub(satellite, receiver);
    double distance_m = vec3_length(line);
    s->toward = vec3_scale(line, 1 / distance_m);
    struct vec3 sky = place_local(&from->place, s->toward);
    s->sin_elevation = sky.z;
    sky.z = sky.z > LOWEST_SIN_ELEVATION ? sky.z : LOWEST_SIN_ELEVATION;

    /* The Earth turns while the signal travels. */
    double rotation_m =
        EARTH_RAD_PER_S / LIGHT_M_PER_S * (satellite.x * receiver.y - satellite.y * receiver.x);
    s->troposphere_slant = troposphere_slant(sky.z);
    s->expected_m =
        distance_m + rotation_m - s->state.clock_m + from->troposphere_m * s->troposphere_slant;
    s->ionosphere = ionosphere_path(from->ionosphere ? from->ionosphere : &NIGHT, &from->place, sky,
                                    from->time);
    s->noisiness = noisiness(sky.z, s->observation->first.cn0_dbhz);
    /* The broadcast model is designed to remove half of the delay. */
    s->ionosphere_error_m = from->ionosphere
                                ? 0.5 + 0.4 * s->ionosphere.delay_m / s->ionosphere.slant
                                : UNMODELLED_IONOSPHERE_M;
}

double sighting_stated_error_m(const struct sighting *s)
{
    /* 2 m is the best that GPS can state. Old files hold an index here, 0 for the best. */
    return s->ephemeris->accuracy_m > 2 ? s->ephemeris->accuracy_m : 2;
}
