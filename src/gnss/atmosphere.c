#include "gnss/atmosphere.h"

#include "gnss/observation.h"

static double cubic(const double c[static 4], double x)
{
    return c[0] + x * (c[1] + x * (c[2] + x * c[3]));
}

static double clamp(double value, double least, double most)
{
    return value < least ? least : value > most ? most : value;
}

/* IS-GPS-200, 20.3.3.5.2.5. Its angles are in semicircles. The model is right only to within half,
 * so single precision loses nothing. */
struct ionosphere_path ionosphere_path(const struct klobuchar *model, const struct place *place,
                                       struct vec3 sky, struct gps_time t)
{
    double elevation = asinf((float)clamp(sky.z, 0, 1)) * M_1_PI;
    double reach =
        (0.0137 / (elevation + 0.11) - 0.022) / sqrt(sky.x * sky.x + sky.y * sky.y + 1e-12);
    double latitude = clamp(place->latitude_rad * M_1_PI + reach * sky.y, -0.416, 0.416);
    double longitude =
        place->longitude_rad * M_1_PI + reach * sky.x / cosf((float)(latitude * M_PI));
    double magnetic = latitude + 0.064 * cosf((float)((longitude - 1.617) * M_PI));

    double local_s = 43200 * longitude + 1e-9 * (double)(t.ns % NS_PER_DAY);
    local_s += local_s < 0 ? 86400 : local_s >= 86400 ? -86400 : 0;
    double phase = 2 * M_PI * (local_s - 50400) / clamp(cubic(model->beta, magnetic), 72000, 1e9);
    double vertical_s = 5e-9, square = phase * phase;
    if (fabs(phase) < 1.57)
        vertical_s += clamp(cubic(model->alpha, magnetic), 0, 1e-6) *
                      (1 - square / 2 + square * square * (1 / 24.0));
    double low = 0.53 - elevation, slant = 1 + 16 * low * low * low;
    return (struct ionosphere_path){slant * vertical_s * LIGHT_M_PER_S, slant};
}

enum { PRESSURE_MBAR, TEMPERATURE_K, VAPOUR_MBAR, LAPSE_K_PER_M, VAPOUR_LAPSE, WEATHER_COUNT };

/* The model of RTCA DO-229, at 15, 30, 45, 60 and 75 degrees of latitude. */
static const double MEAN[][WEATHER_COUNT] = {{1013.25, 299.65, 26.31, 6.30e-3, 2.77},
                                             {1017.25, 294.15, 21.79, 6.05e-3, 3.15},
                                             {1015.75, 283.15, 11.66, 5.58e-3, 2.57},
                                             {1011.75, 272.15, 6.78, 5.39e-3, 1.81},
                                             {1013.00, 263.65, 4.11, 4.53e-3, 1.55}};
static const double SWING[][WEATHER_COUNT] = {{0, 0, 0, 0, 0},
                                              {-3.75, 7.00, 8.85, 0.25e-3, 0.33},
                                              {-2.25, 11.00, 7.24, 0.32e-3, 0.46},
                                              {-1.75, 15.00, 5.36, 0.81e-3, 0.74},
                                              {-0.50, 14.50, 3.39, 0.62e-3, 0.30}};

static void sea_level_weather(double latitude_deg, struct gps_time t, double *weather)
{
    double day_of_year = 6 + (double)t.ns / (double)NS_PER_DAY;
    double winter = cos(2 * M_PI * (day_of_year - (latitude_deg < 0 ? 211 : 28)) / 365.25);
    double row = clamp(fabs(latitude_deg) / 15 - 1, 0, 3.999999);
    int below = (int)row;
    for (int i = 0; i < WEATHER_COUNT; i++) {
        double low = MEAN[below][i] - SWING[below][i] * winter;
        double high = MEAN[below + 1][i] - SWING[below + 1][i] * winter;
        weather[i] = low + (high - low) * (row - below);
    }
}

double troposphere_zenith_m(const struct place *place, struct gps_time t)
{
    const double k1 = 77.604, k2 = 382000, gas = 287.054, mean_gravity = 9.784, gravity = 9.80665;
    double w[WEATHER_COUNT];
    sea_level_weather(place->latitude_rad * DEG_PER_RAD, t, w);
    double cooling = 1 - w[LAPSE_K_PER_M] * fmax(place->height_m, -1000) / w[TEMPERATURE_K];
    if (cooling <= 0)
        return 0;
    double dry_m = 1e-6 * k1 * gas * w[PRESSURE_MBAR] / mean_gravity;
    double wet_m = 1e-6 * k2 * gas * w[VAPOUR_MBAR] / w[TEMPERATURE_K] /
                   (mean_gravity * (w[VAPOUR_LAPSE] + 1) - w[LAPSE_K_PER_M] * gas);
    double exponent = gravity / (gas * w[LAPSE_K_PER_M]);
    return dry_m * pow(cooling, exponent) +
           wet_m * pow(cooling, (w[VAPOUR_LAPSE] + 1) * exponent - 1);
}
