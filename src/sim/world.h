/* Real nodes and their clients in virtual time. All chance comes from one seed, so a run replays.
 *
 * Workloads, faults and checkers are all parts: add one with world_add(), and it is told of what
 * happens. Times are true times unless they are said to be a site's. */
#pragma once

#include "base/timers.h"
#include "cluster/host.h"
#include "sim/history.h"
#include "sim/site.h"
#include "sim/tally.h"
#include "wire/peer.h"

/* More than can be nodes at once, so that one can be replaced. */
enum { MACHINES_MAX = 12, PARTS_MAX = 32 };

#define SIM_MUTEXES "central|ricart-agrawala|token-ring|voting"
#define SIM_ELECTIONS "bully|ring"

struct world;
struct machine;

struct alarm {
    struct timer timer;
    void (*ring)(struct world *w, struct alarm *alarm);
};

struct range {
    struct span least, most;
};

/* Any hook may be NULL. None may crash a node or cut a link at once: use world_after(). */
struct part {
    size_t size; /* Of its state, which starts as zeroes and is passed as `self`. */
    void (*start)(struct world *w, void *self);
    void (*on_boot)(struct world *w, void *self, struct machine *m);
    void (*on_turn)(struct world *w, void *self, struct machine *m);
    void (*on_send)(struct world *w, void *self, struct machine *from, struct machine *to,
                    const struct message *message);
    void (*on_write)(struct world *w, void *self, struct machine *m);
    /* Just before the node is destroyed, after a crash or a clean stop. */
    void (*on_exit)(struct world *w, void *self, struct machine *m);
    /* When a call is sent, and again when it has its outcome. */
    void (*on_call)(struct world *w, void *self, struct call *call);
    void (*on_say)(struct world *w, void *self, const struct site *site, const char *text);
    /* Once the faults have stopped: what has yet to happen before the run may end, or NULL. */
    const char *(*awaits)(struct world *w, void *self);
    void (*finish)(struct world *w, void *self);
    void (*free)(void *self);
};

struct world {
    struct mono_time now;
    struct rng rng;
    struct timers alarms;
    struct list errands, connections, users;

    /* Set these before the first machine starts. */
    struct settings settings; /* But for the name and the weight. */
    struct range delay, disk_delay, turn_delay;
    double split_chance;      /* That a write arrives in two pieces. */
    struct mono_time calm_at; /* No fault begins, or lasts, beyond this. */
    void (*narrate)(void *context, const char *line);
    void *narrate_context;
    bool overheard; /* Some part has an on_say. */

    struct machine *machines[MACHINES_MAX + 1]; /* Ends in NULL. */
    int machine_count, site_count;
    struct {
        const struct part *part;
        void *self;
    } parts[PARTS_MAX];
    int part_count;

    struct history history;
    struct tally tally;
    uint64_t messages[MSG_KINDS];
    bool failed;
    struct error failure; /* The first. */
};

#define WORLD_TELL(w, hook, ...)                 \
    for (int i_ = 0; i_ < (w)->part_count; i_++) \
        if ((w)->parts[i_].part->hook)           \
    (w)->parts[i_].part->hook(w, (w)->parts[i_].self, __VA_ARGS__)

struct settings world_default_settings(void);
/* What is NULL stays as it is. */
void settings_choose(struct settings *s, const char *mutex, const char *election);

/* With the daemon's default settings, steady delays, and no machines. */
struct world *world_create(uint64_t seed);
void world_destroy(struct world *w);
/* Returns the part's state. */
void *world_add(struct world *w, const struct part *part);
void world_add_site(struct world *w, struct site *site, const char *name);

/* Stops early if a check fails. */
void world_run_until(struct world *w, struct mono_time end);
/* What some part still awaits, or NULL. */
const char *world_awaits(struct world *w);
/* Runs the checks that look at the whole history. */
void world_finish(struct world *w);

static inline void alarm_set(struct world *w, struct alarm *alarm, struct mono_time at)
{
    timers_set(&w->alarms, &alarm->timer, mono_max(at, w->now));
}

static inline void alarm_cancel(struct world *w, struct alarm *alarm)
{
    timers_cancel(&w->alarms, &alarm->timer);
}

typedef void errand_handler(struct world *w, void *subject);
void world_after(struct world *w, struct span delay, errand_handler *run, void *subject);

/* A line of the transcript. `site` may be NULL. */
void world_narrate(struct world *w, const struct site *site, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* The same, for what is done to a site. If that is a machine, a trace shows it as a fault. */
void world_say(struct world *w, const struct site *site, const char *format, ...) PRINTF_LIKE(3, 4);
/* A promise is broken. Start the text with its name. */
void world_fail(struct world *w, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool world_is_calm(const struct world *w)
{
    return !mono_before(w->now, w->calm_at);
}

static inline bool world_chance(struct world *w, double chance)
{
    return rng_fraction(&w->rng) < chance;
}

/* From 0 to `count` - 1. */
static inline int world_pick(struct world *w, size_t count)
{
    return (int)rng_between(&w->rng, 0, (int64_t)count - 1);
}

#define WORLD_PICK(w, array) ((array)[world_pick(w, COUNT_OF(array))])

static inline struct span world_draw(struct world *w, struct range r)
{
    return (struct span){r.least.ns +
                         (int64_t)(rng_fraction(&w->rng) * (double)(r.most.ns - r.least.ns))};
}

/* Between so many failure timeouts, with each order of magnitude as likely as the next. */
struct span world_timeouts(struct world *w, double least, double most);
/* Often at one of the limits, since that is where a margin is found wanting. */
int world_drift(struct world *w);

/* For messages: "%.6f". */
static inline double seconds_of(struct mono_time t)
{
    return (double)t.ns / NS_PER_S;
}
