/* Time in the random search: skewed and stepping system clocks, and servers that fail or lie. */

#include "sim/parts.h"
#include "sim/time/clocks.h"

enum { QUARTZ_PPM = 200 };

struct trouble {
    struct clocks *clocks; /* NULL in a world without time. */
    struct alarm alarm;
    int servers;
    bool quartz;
    uint64_t equipped; /* By site. */
};

static struct span draw_skew(struct world *w)
{
    static const int64_t MOST_MS[] = {1, 1, 500, 500, 3600000};
    int64_t most_ns = WORLD_PICK(w, MOST_MS) * NS_PER_MS;
    return (struct span){rng_between(&w->rng, -most_ns, most_ns)};
}

static void strike(struct world *w, struct alarm *alarm)
{
    struct trouble *t = CONTAINER_OF(alarm, struct trouble, alarm);
    struct machine_clocks *m = clocks_of(t->clocks, machines_pick(w));
    m->offline = m->config.source_count > 0 && !m->offline;
    clocks_set_skew(m, draw_skew(w));
    tally_add(&w->tally, "faults", "system clock set", 1);
    if (!world_is_calm(w)) {
        alarm_set(w, alarm, mono_add(w->now, world_timeouts(w, 0.5, 20)));
        return;
    }
    MACHINE_EACH (machine, w)
        clocks_of(t->clocks, machine)->offline = false;
}

static void start(struct world *w, void *self)
{
    struct trouble *t = self;
    if (!world_chance(w, 0.4))
        return;
    t->clocks = clocks_need(w);
    clocks_run(t->clocks);
    t->servers = world_chance(w, 0.5) ? 1 + world_pick(w, TIME_SERVERS) : 0;
    t->quartz = world_chance(w, 0.4);
    if (t->servers >= 3)
        t->clocks->servers.all[world_pick(w, (size_t)t->servers)].wrong = draw_skew(w);
    tally_add(&w->tally, "runs", t->servers ? "UTC" : "cluster time", 1);
    t->alarm.ring = strike;
    alarm_set(w, &t->alarm, mono_add(w->now, world_timeouts(w, 1, 10)));
}

static void use_servers(struct machine_clocks *m, int count)
{
    static const char *const URLS[TIME_SERVERS] = {"ntp://server1?poll=1s", "ntp://server2?poll=1s",
                                                   "cristian://server3?poll=2s",
                                                   "ntp://server4?poll=1s&key=1"};
    for (int i = 0; i < count; i++) {
        bool added = time_config_add_source(&m->config, URLS[i], &(struct error){0});
        BATON_ASSERT(added);
    }
}

/* This part was added before the clocks, so the machine's time service has yet to start. */
static void on_boot(struct world *w, void *self, struct machine *machine)
{
    struct trouble *t = self;
    uint64_t bit = UINT64_C(1) << machine->site.index;
    if (!t->clocks || t->equipped & bit)
        return;
    t->equipped |= bit;
    struct machine_clocks *m = clocks_of(t->clocks, machine);
    clocks_set_skew(m, draw_skew(w));
    /* Leases allow for far worse clocks than the time service does by default. */
    if (t->quartz)
        clocks_set_drift(m, machine->site.drift_ppm * QUARTZ_PPM / DRIFT_MAX_PPM);
    else
        m->config.max_drift_ppb = 2e3 * DRIFT_MAX_PPM;
    if (t->equipped == bit || world_chance(w, 0.5))
        use_servers(m, t->servers);
}

static const char *awaits(struct world *w, void *self)
{
    struct trouble *t = self;
    int64_t earliest_ns = INT64_MIN, latest_ns = INT64_MAX;
    MACHINE_EACH (machine, w) {
        struct time_reading r;
        if (!t->clocks || !machine->node)
            continue;
        if (clocks_read(clocks_of(t->clocks, machine), &r) == REFERENCE_NONE)
            return "a node has no time";
        earliest_ns = r.earliest.ns > earliest_ns ? r.earliest.ns : earliest_ns;
        latest_ns = r.latest.ns < latest_ns ? r.latest.ns : latest_ns;
    }
    return earliest_ns > latest_ns ? "the nodes disagree on the time" : NULL;
}

const struct part TIME_TROUBLE = {
    .size = sizeof(struct trouble), .start = start, .on_boot = on_boot, .awaits = awaits};
