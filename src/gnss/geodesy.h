/* Earth-centred coordinates, and latitude, longitude and height on the WGS 84 ellipsoid. */
#pragma once

#include <math.h>

#define EARTH_RAD_PER_S 7.2921151467e-5
#define DEG_PER_RAD (180 / M_PI)

struct vec3 {
    double x, y, z;
};

static inline struct vec3 vec3_sub(struct vec3 a, struct vec3 b)
{
    return (struct vec3){a.x - b.x, a.y - b.y, a.z - b.z};
}

static inline struct vec3 vec3_add(struct vec3 a, struct vec3 b)
{
    return (struct vec3){a.x + b.x, a.y + b.y, a.z + b.z};
}

static inline struct vec3 vec3_scale(struct vec3 a, double factor)
{
    return (struct vec3){a.x * factor, a.y * factor, a.z * factor};
}

static inline double vec3_dot(struct vec3 a, struct vec3 b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline double vec3_length(struct vec3 a)
{
    return sqrt(vec3_dot(a, a));
}

struct place {
    double latitude_rad, longitude_rad, height_m;
    struct vec3 east, north, up; /* Unit vectors. */
};

struct place place_of(struct vec3 position_m);

/* The east, north and up parts of `v`, as x, y and z. */
static inline struct vec3 place_local(const struct place *p, struct vec3 v)
{
    return (struct vec3){vec3_dot(p->east, v), vec3_dot(p->north, v), vec3_dot(p->up, v)};
}
