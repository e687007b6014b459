#include "cli/gnss_summary.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "cli/cli.h"
#include "report/chart.h"
#include "report/svg.h"

enum { MAX_SAMPLES = 4000 };
enum { SECONDS, EAST, NORTH, HEIGHT, CLOCK_US, DRIFT_PPB, SERIES_COUNT };

struct summary {
    bool checked;
    long count, jumps;
    struct fix first;
    struct vec3 sum_m, squares_m2; /* East, north and up from the first fix. */
    struct gps_time last_time;
    double last_clock_ns, drift_ppb;
    double drifted_ns; /* Since the first fix, without the jumps. */

    /* Every `stride`th fix. When they fill up, every other one is dropped. */
    long stride;
    size_t sample_count;
    double samples[SERIES_COUNT][MAX_SAMPLES];
};

struct summary *summary_new(void)
{
    return mem_alloc(sizeof(struct summary));
}

void summary_free(struct summary *s)
{
    free(s);
}

static void start_with(struct summary *s, const struct fix *fix, bool checked)
{
    memset(s, 0, offsetof(struct summary, samples));
    s->checked = checked;
    s->first = *fix;
    s->stride = 1;
}

/* Many receivers keep their clock near GPS time by whole milliseconds. */
static void follow_clock(struct summary *s, const struct fix *fix)
{
    double elapsed_s = gps_seconds_since(fix->time, s->last_time);
    if (s->count > 0 && elapsed_s > 0) {
        double step_ns = fix->clock_ns - s->last_clock_ns;
        double jump_ns = 1e6 * rint((step_ns - s->drift_ppb * elapsed_s) / 1e6);
        s->jumps += jump_ns != 0;
        s->drifted_ns += step_ns - jump_ns;
        s->drift_ppb = (step_ns - jump_ns) / elapsed_s;
    }
    s->last_time = fix->time;
    s->last_clock_ns = fix->clock_ns;
}

static void keep_sample(struct summary *s, const double *values)
{
    if (s->sample_count == MAX_SAMPLES) {
        s->sample_count /= 2;
        s->stride *= 2;
        for (int series = 0; series < SERIES_COUNT; series++)
            for (size_t i = 0; i < s->sample_count; i++)
                s->samples[series][i] = s->samples[series][2 * i];
    }
    for (int series = 0; series < SERIES_COUNT; series++)
        s->samples[series][s->sample_count] = values[series];
    s->sample_count++;
}

void summary_add(struct summary *s, const struct fix *fix, bool checked)
{
    if (s->count == 0 || (checked && !s->checked))
        start_with(s, fix, checked);
    if (checked != s->checked)
        return;
    struct vec3 local =
        place_local(&s->first.place, vec3_sub(fix->position_m, s->first.position_m));
    s->sum_m = vec3_add(s->sum_m, local);
    s->squares_m2 = vec3_add(
        s->squares_m2, (struct vec3){local.x * local.x, local.y * local.y, local.z * local.z});
    follow_clock(s, fix);
    if (s->count % s->stride == 0)
        keep_sample(s, (double[]){gps_seconds_since(fix->time, s->first.time), local.x, local.y,
                                  fix->place.height_m, fix->clock_ns / 1e3,
                                  s->count ? s->drift_ppb : NAN});
    s->count++;
}

static double deviation(double sum, double squares, long count)
{
    return sqrt(fmax(0, squares - sum * sum / (double)count) / (double)count);
}

void summary_say(const struct summary *s)
{
    const struct place *axes = &s->first.place;
    struct vec3 mean = vec3_scale(s->sum_m, 1 / (double)s->count);
    struct vec3 shift =
        vec3_add(vec3_add(vec3_scale(axes->east, mean.x), vec3_scale(axes->north, mean.y)),
                 vec3_scale(axes->up, mean.z));
    struct place centre = place_of(vec3_add(s->first.position_m, shift));
    cli_say("mean position: latitude %.7f, longitude %.7f, height %.2f m",
            centre.latitude_rad * DEG_PER_RAD, centre.longitude_rad * DEG_PER_RAD, centre.height_m);
    double elapsed_s = gps_seconds_since(s->last_time, s->first.time);
    if (elapsed_s <= 0)
        return;
    cli_say("scatter: %.2f m east, %.2f m north, %.2f m up",
            deviation(s->sum_m.x, s->squares_m2.x, s->count),
            deviation(s->sum_m.y, s->squares_m2.y, s->count),
            deviation(s->sum_m.z, s->squares_m2.z, s->count));
    cli_say("clock: %+.1f ns from GPS time at the end; drift %+.3f ppb; millisecond jumps: %ld",
            s->last_clock_ns, s->drifted_ns / elapsed_s, s->jumps);
}

bool summary_plot(const struct summary *s, const char *title, const char *path, struct error *err)
{
    size_t count = s->sample_count;
    bool hours = s->samples[SECONDS][count - 1] > 3 * 3600;
    double times[MAX_SAMPLES], east[MAX_SAMPLES], north[MAX_SAMPLES];
    for (size_t i = 0; i < count; i++) {
        times[i] = s->samples[SECONDS][i] / (hours ? 3600 : 60);
        east[i] = s->samples[EAST][i] - s->sum_m.x / (double)s->count;
        north[i] = s->samples[NORTH][i] - s->sum_m.y / (double)s->count;
    }
    const struct chart_series series[] = {
        {.kind = CHART_SCATTER, .count = count, .x = east, .y = north},
        {.kind = CHART_LINE, .count = count, .x = times, .y = s->samples[HEIGHT]},
        {.kind = CHART_LINE, .count = count, .x = times, .y = s->samples[CLOCK_US]},
        {.kind = CHART_LINE, .count = count, .x = times, .y = s->samples[DRIFT_PPB]},
    };
    const char *since = hours ? "hours from the first fix" : "minutes from the first fix";
    struct chart_panel panels[] = {
        {.title = "Position, around its mean",
         .x_label = "east (m)",
         .y_label = "north (m)",
         .same_scale = true},
        {.title = "Height above the ellipsoid", .x_label = since, .y_label = "m"},
        {.title = "Receiver clock minus GPS time", .x_label = since, .y_label = "µs"},
        {.title = "Clock drift, without millisecond jumps", .x_label = since, .y_label = "ppb"},
    };
    for (size_t i = 0; i < COUNT_OF(panels); i++) {
        panels[i].series = &series[i];
        panels[i].series_count = 1;
    }
    struct buffer svg = {0};
    chart_draw(&svg, title, panels, COUNT_OF(panels), 2);
    bool saved = svg_save(&svg, path, err);
    buffer_free(&svg);
    return saved;
}
