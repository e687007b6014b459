#include "gnss/geodesy.h"

#define EQUATOR_M 6378137.0
#define FLATTENING (1 / 298.257223563)
#define POLE_M (EQUATOR_M * (1 - FLATTENING))
#define ECCENTRICITY_SQUARED (FLATTENING * (2 - FLATTENING))

/* Bowring's formula, which near the Earth is exact to well under a millimetre. */
struct place place_of(struct vec3 p)
{
    /* On the axis, any longitude will do. */
    if (fabs(p.x) + fabs(p.y) < 1e-9)
        p.x = 1e-9;
    double radius = sqrt(p.x * p.x + p.y * p.y);
    double u = p.z * EQUATOR_M, v = radius * POLE_M, length = sqrt(u * u + v * v);
    u /= length;
    v /= length;
    double rise = p.z + ECCENTRICITY_SQUARED / (1 - ECCENTRICITY_SQUARED) * POLE_M * u * u * u;
    double run = radius - ECCENTRICITY_SQUARED * EQUATOR_M * v * v * v;
    length = sqrt(rise * rise + run * run);
    double sin_lat = rise / length, cos_lat = run / length;
    double sin_lon = p.y / radius, cos_lon = p.x / radius;
    return (struct place){
        .latitude_rad = atan2(rise, run),
        .longitude_rad = atan2(p.y, p.x),
        .height_m = radius * cos_lat + p.z * sin_lat -
                    EQUATOR_M * sqrt(1 - ECCENTRICITY_SQUARED * sin_lat * sin_lat),
        .east = {-sin_lon, cos_lon, 0},
        .north = {-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat},
        .up = {cos_lat * cos_lon, cos_lat * sin_lon, sin_lat},
    };
}
