#include "cli/sim_plot.h"

#include <math.h>

#include "report/chart.h"
#include "report/svg.h"
#include "sim/time/clocks.h"

enum { STEPS = 600, POINTS = STEPS + 1 };

/* In milliseconds. NAN is a gap. */
struct clock_plot {
    struct world *world;
    struct alarm alarm;
    struct mono_time until;
    size_t count;
    double seconds[POINTS];
    double system[NODES_MAX][POINTS], shown[NODES_MAX][POINTS];
    double apart[POINTS], agreement[POINTS], error[POINTS];
};

static double in_ms(int64_t ns)
{
    return (double)ns / NS_PER_MS;
}

static void sample_machine(struct clock_plot *p, struct clocks *c, int node)
{
    size_t at = p->count;
    struct machine_clocks *m = clocks_of(c, p->world->machines[node]);
    p->system[node][at] = in_ms(clocks_system(m).ns - clocks_utc(c).ns);
    p->shown[node][at] = m->machine->node && !m->sleeping.ns ? p->system[node][at] : NAN;
    struct time_reading r;
    struct span agreement;
    if (clocks_read(m, &r) == REFERENCE_NONE)
        return;
    p->shown[node][at] = in_ms(r.now.ns - clocks_utc(c).ns);
    p->error[at] = fmax(p->error[at], in_ms(time_reading_error(&r).ns));
    if (m->machine == machines_coordinator(p->world) &&
        time_service_agreement(m->service, &agreement))
        p->agreement[at] = in_ms(agreement.ns);
}

static void sample(struct world *w, struct alarm *alarm)
{
    struct clock_plot *p = CONTAINER_OF(alarm, struct clock_plot, alarm);
    struct clocks *c = clocks_find(w);
    if (c) {
        double least = NAN, most = NAN;
        p->seconds[p->count] = seconds_of(w->now);
        p->error[p->count] = p->agreement[p->count] = NAN;
        for (int node = 0; node < w->machine_count; node++) {
            sample_machine(p, c, node);
            least = fmin(least, p->shown[node][p->count]);
            most = fmax(most, p->shown[node][p->count]);
        }
        p->apart[p->count++] = most - least;
    }
    if (p->count < POINTS)
        alarm_set(w, alarm, mono_add(w->now, (struct span){p->until.ns / STEPS + 1}));
}

struct clock_plot *clock_plot_add(struct world *w, struct mono_time until)
{
    static const struct part PLOT = {.size = sizeof(struct clock_plot)};
    struct clock_plot *p = world_add(w, &PLOT);
    p->world = w;
    p->until = until;
    p->alarm.ring = sample;
    alarm_set(w, &p->alarm, (struct mono_time){1}); /* After all that is done at time 0. */
    return p;
}

static struct chart_series line(const struct clock_plot *p, const char *name, const char *colour,
                                const double *y)
{
    return (struct chart_series){CHART_LINE, name, colour, p->count, p->seconds, y, NULL};
}

bool clock_plot_draw(const struct clock_plot *p, struct buffer *out)
{
    if (p->count == 0)
        return false;
    size_t nodes = (size_t)p->world->machine_count;
    struct chart_series clocks[2 * NODES_MAX];
    for (size_t i = 0; i < nodes; i++) {
        clocks[i] = line(p, i ? NULL : "system clocks", "#c8c8c8", p->system[i]);
        clocks[nodes + i] = line(p, p->world->machines[i]->site.name, svg_colour(i), p->shown[i]);
    }
    const struct chart_series bounds[] = {
        line(p, "greatest difference between two nodes", SVG_INK, p->apart),
        line(p, "D, as the coordinator states it", svg_colour(0), p->agreement),
        line(p, "widest error bound", svg_colour(1), p->error),
    };
    const struct chart_panel panels[] = {
        {"Each node's time, or its system clock until it has one", "seconds", "ms ahead of UTC",
         clocks, 2 * nodes, .log_y = false},
        {"How closely they agree", "seconds", "ms", bounds, COUNT_OF(bounds), .log_y = true},
    };
    chart_draw(out, NULL, panels, COUNT_OF(panels), 1);
    return true;
}
