#include "sim/world.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "sim/machine.h"
#include "sim/network.h"
#include "sim/user.h"

/* No honest run comes near so many events in one simulated second. */
enum { STORM_EVENTS = 3000000 };

struct errand {
    struct alarm alarm;
    struct list link;
    errand_handler *run;
    void *subject;
};

struct settings world_default_settings(void)
{
    return (struct settings){
        .failure_timeout = span_ms(500), .mutex = "central", .election = "bully"};
}

void settings_choose(struct settings *s, const char *mutex, const char *election)
{
    if (mutex)
        snprintf(s->mutex, sizeof s->mutex, "%s", mutex);
    if (election)
        snprintf(s->election, sizeof s->election, "%s", election);
}

struct world *world_create(uint64_t seed)
{
    struct world *w = mem_alloc(sizeof *w);
    w->rng.state = rng_next(&(struct rng){seed});
    w->settings = world_default_settings();
    w->delay = w->disk_delay = (struct range){span_ms(1), span_ms(1)};
    w->calm_at = MONO_NEVER;
    list_init(&w->errands);
    list_init(&w->connections);
    list_init(&w->users);
    return w;
}

void world_destroy(struct world *w)
{
    for (int i = 0; i < w->machine_count; i++)
        machine_free(w->machines[i]);
    LIST_EACH (u, &w->users, struct user, link)
        user_free(u);
    for (int i = 0; i < w->part_count; i++) {
        if (w->parts[i].part->free)
            w->parts[i].part->free(w->parts[i].self);
        free(w->parts[i].self);
    }
    LIST_EACH (e, &w->errands, struct errand, link)
        free(e);
    network_free(w);
    history_free(&w->history);
    timers_free(&w->alarms);
    free(w);
}

void *world_add(struct world *w, const struct part *part)
{
    BATON_ASSERT(w->part_count < PARTS_MAX);
    void *self = mem_alloc(part->size);
    w->parts[w->part_count].part = part;
    w->parts[w->part_count++].self = self;
    if (part->start)
        part->start(w, self);
    return self;
}

void world_add_site(struct world *w, struct site *site, const char *name)
{
    BATON_ASSERT(w->site_count < SITES_MAX);
    *site = (struct site){.index = w->site_count++, .origin_ns = 1000 * NS_PER_S};
    snprintf(site->name, sizeof site->name, "%s", name);
}

void world_run_until(struct world *w, struct mono_time end)
{
    struct mono_time second_ends = w->now;
    long events = 0;
    for (struct timer *due; !w->failed && (due = timers_due(&w->alarms, end));) {
        w->now = due->at;
        if (mono_before(second_ends, w->now)) {
            second_ends = mono_add(w->now, span_ms(1000));
            events = 0;
        }
        if (++events > STORM_EVENTS)
            world_fail(w, "progress: the nodes are in a storm of messages");
        struct alarm *alarm = CONTAINER_OF(due, struct alarm, timer);
        alarm_cancel(w, alarm);
        alarm->ring(w, alarm);
    }
    if (!w->failed)
        w->now = mono_max(w->now, end);
}

const char *world_awaits(struct world *w)
{
    const char *awaited = NULL;
    for (int i = 0; i < w->part_count && !awaited; i++)
        if (w->parts[i].part->awaits)
            awaited = w->parts[i].part->awaits(w, w->parts[i].self);
    return awaited;
}

void world_finish(struct world *w)
{
    for (int i = 0; i < w->part_count; i++)
        if (w->parts[i].part->finish)
            w->parts[i].part->finish(w, w->parts[i].self);
}

static void run_errand(struct world *w, struct alarm *alarm)
{
    struct errand *e = CONTAINER_OF(alarm, struct errand, alarm);
    list_remove(&e->link);
    e->run(w, e->subject);
    free(e);
}

void world_after(struct world *w, struct span delay, errand_handler *run, void *subject)
{
    struct errand *e = mem_alloc(sizeof *e);
    *e = (struct errand){.alarm.ring = run_errand, .run = run, .subject = subject};
    list_insert_before(&w->errands, &e->link);
    alarm_set(w, &e->alarm, mono_add(w->now, delay));
}

static void narrate(struct world *w, const struct site *site, const char *text)
{
    if (w->now.ns < 0) /* A scenario's cluster is still forming. */
        return;
    char line[1200];
    snprintf(line, sizeof line, "%11.6f  %-7s %s", seconds_of(w->now), site ? site->name : "",
             text);
    w->narrate(w->narrate_context, line);
}

void world_narrate(struct world *w, const struct site *site, const char *format, ...)
{
    if (!w->narrate)
        return;
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    narrate(w, site, text);
}

void world_say(struct world *w, const struct site *site, const char *format, ...)
{
    if (!w->narrate && !w->overheard)
        return;
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (w->narrate)
        narrate(w, site, text);
    WORLD_TELL(w, on_say, site, text);
}

void world_fail(struct world *w, const char *format, ...)
{
    if (w->failed)
        return;
    w->failed = true;
    va_list args;
    va_start(args, format);
    vsnprintf(w->failure.text, sizeof w->failure.text, format, args);
    va_end(args);
}

struct span world_timeouts(struct world *w, double least, double most)
{
    double count = least * pow(most / least, rng_fraction(&w->rng));
    /* Whole microseconds, so that the last bit of pow() does not decide a run. */
    return (struct span){llround(count * (double)w->settings.failure_timeout.ns / NS_PER_US) *
                         NS_PER_US};
}

int world_drift(struct world *w)
{
    int limit = world_chance(w, 0.5) ? DRIFT_MAX_PPM : -DRIFT_MAX_PPM;
    return world_chance(w, 0.7) ? limit : (int)rng_between(&w->rng, -DRIFT_MAX_PPM, DRIFT_MAX_PPM);
}
