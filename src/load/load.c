/* A run goes through phases: greet, work and, for a failover, probe. Each one lasts until
 * `unfinished` is zero. */
#include "load/load.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "load/channel.h"
#include "os/clock.h"

enum {
    EVENTS_MAX = 256,
    NAME_PREFIX_SIZE = 15,
    SILENCE_MAX_MS = 30000, /* With nothing granted or released for this long, the run fails. */
    PROBE_DELAY_MS = 1,     /* Lets the signal take effect, so that the victim answers no probe. */
    PROBE_RETRY_MS = 10,    /* After a refusal. */
    PROBE_PATIENCE_MS = 200 /* A request that was passed to the victim may never be answered. */
};

enum phase { PHASE_GREET, PHASE_WORK, PHASE_PROBE };

struct client {
    struct channel channel;
    struct run *run;
    struct mono_time next_probe;
};

struct worker {
    struct load_lane lane;
    struct buffer name;
    struct mono_time asked, hold_ends;
    int64_t last_token;
    struct list link; /* Among the holding, or the idle. */
};

struct run {
    const struct load_plan *plan;
    struct load_result *result;
    struct client *clients;
    struct worker *workers;
    int epoll, timer;
    enum phase phase;
    int unfinished;
    struct mono_time now, alarm, last_progress;
    struct mono_time measure_from, measure_until, signalled;
    uint32_t id; /* In every name, so that runs meet neither each other nor real locks. */
    int64_t names_made;
    struct list holding; /* Workers, by the end of their hold. */
    struct list idle;    /* Workers that wait for `next_start`, if there is a rate. */
    struct mono_time next_start;

    /* The one name. A holder counts until the turn of the loop that sends its release is over. */
    int holders, releasing;
    int64_t last_token;
    const struct worker *last_holder;
};

static struct run *run_of(struct load_link *link)
{
    return CONTAINER_OF(link, struct client, channel.link)->run;
}

static struct worker *worker_of(struct load_lane *lane)
{
    return CONTAINER_OF(lane, struct worker, lane);
}

static void new_name(struct run *r, struct worker *w)
{
    bool shared = r->plan->one_name && r->phase != PHASE_PROBE;
    w->name.size = 0;
    buffer_printf(&w->name, "bench-%08" PRIx32 "-%0*" PRId64, r->id,
                  MAX(r->plan->name_size - NAME_PREFIX_SIZE, 0), shared ? 0 : ++r->names_made);
    w->lane.name = buffer_bytes(&w->name);
    w->last_token = 0;
}

static void acquire(struct run *r, struct worker *w)
{
    if (!w->lane.name.size || r->plan->mode == LOAD_FILL || r->phase == PHASE_PROBE)
        new_name(r, w);
    w->lane.token = 0;
    w->asked = r->now;
    r->plan->protocol->acquire(&w->lane);
}

static void release(struct run *r, struct worker *w)
{
    r->releasing++;
    r->plan->protocol->release(&w->lane);
}

static void continue_work(struct run *r, struct worker *w)
{
    if (r->plan->rate)
        list_insert_before(&r->idle, &w->link);
    else if (r->plan->mode == LOAD_FILL ? r->names_made < r->plan->locks
                                        : mono_before(r->now, r->measure_until))
        acquire(r, w);
    else
        r->unfinished--;
}

static bool measuring(const struct run *r)
{
    return !mono_before(r->now, r->measure_from) && mono_before(r->now, r->measure_until);
}

static void count_grant(struct run *r, struct worker *w)
{
    int64_t *last_token = r->plan->one_name ? &r->last_token : &w->last_token;
    r->result->stale_tokens += r->plan->protocol->fenced && w->lane.token <= *last_token;
    *last_token = w->lane.token;
    r->result->grants += measuring(r);
    r->result->overlaps += r->plan->one_name && r->holders > 0;
    r->result->handoffs += r->plan->one_name && measuring(r) && w != r->last_holder;
    r->holders++;
    r->last_holder = w;
}

void load_ready(struct load_link *link)
{
    struct run *r = run_of(link);
    if (r->phase == PHASE_PROBE)
        acquire(r, worker_of(link->first_lane));
    else
        r->unfinished--;
}

void load_granted(struct load_lane *lane, int64_t token)
{
    struct run *r = run_of(lane->link);
    struct worker *w = worker_of(lane);
    lane->token = token;
    r->last_progress = r->now;
    count_grant(r, w);
    if (r->phase == PHASE_PROBE) {
        if (r->unfinished)
            r->result->failover = mono_since(r->now, r->signalled);
        r->unfinished = 0;
    } else if (r->plan->mode == LOAD_FILL) {
        histogram_add(&r->result->latency, mono_since(r->now, w->asked));
        continue_work(r, w);
    } else if (r->plan->hold.ns > 0 && mono_before(r->now, r->measure_until)) {
        w->hold_ends = mono_add(r->now, r->plan->hold);
        list_insert_before(&r->holding, &w->link);
    } else {
        release(r, w);
    }
}

void load_released(struct load_lane *lane, bool was_held)
{
    struct run *r = run_of(lane->link);
    struct worker *w = worker_of(lane);
    r->last_progress = r->now;
    r->result->lost += !was_held;
    /* A cycle that ends after the time is up counts too, or a long stall could go unseen. */
    if (!mono_before(r->now, r->measure_from))
        histogram_add(&r->result->latency, mono_since(r->now, w->asked));
    continue_work(r, w);
}

/* Broken connections are to be expected while probing. At any other time they end the run. */
static bool on_failure(struct run *r, struct client *c, struct error *err)
{
    if (r->phase != PHASE_PROBE)
        return error_wrap(err, "%s", address_show(c->channel.server).text);
    channel_close(&c->channel);
    c->next_probe = mono_add(r->now, span_ms(PROBE_RETRY_MS));
    return true;
}

static bool flush(struct run *r, struct client *c, struct error *err)
{
    return channel_flush(&c->channel, err) || on_failure(r, c, err);
}

static void probe(struct run *r, struct client *c)
{
    struct error ignored;
    struct worker *w = worker_of(c->channel.link.first_lane);
    c->next_probe = mono_add(r->now, span_ms(PROBE_PATIENCE_MS));
    if (c->channel.socket >= 0 && mono_before(w->asked, r->signalled)) {
        acquire(r, w);
    } else {
        channel_close(&c->channel);
        w->asked = r->now;
        if (!channel_open(&c->channel, &ignored))
            on_failure(r, c, &ignored);
    }
    flush(r, c, &ignored);
}

static bool flush_worker(struct run *r, struct worker *w, struct error *err)
{
    return flush(r, CONTAINER_OF(w->lane.link, struct client, channel.link), err);
}

/* A cycle is timed from when it was due, or a stall would hide the cycles that it delays. */
static bool start_cycles(struct run *r, struct mono_time *next, struct error *err)
{
    LIST_EACH (w, &r->idle, struct worker, link) {
        bool over = !mono_before(r->now, r->measure_until);
        if (!over && mono_before(r->now, r->next_start)) {
            *next = mono_min(*next, mono_min(r->next_start, r->measure_until));
            break;
        }
        list_remove(&w->link);
        if (over) {
            r->unfinished--;
            continue;
        }
        acquire(r, w);
        w->asked = r->next_start;
        r->next_start.ns += NS_PER_S / r->plan->rate;
        if (!flush_worker(r, w, err))
            return false;
    }
    return true;
}

/* Does what is due, and lowers `next` to when more will be. */
static bool run_timers(struct run *r, struct mono_time *next, struct error *err)
{
    while (!list_empty(&r->holding)) {
        struct worker *w = CONTAINER_OF(r->holding.next, struct worker, link);
        if (mono_before(r->now, w->hold_ends)) {
            *next = mono_min(*next, w->hold_ends);
            break;
        }
        list_remove(&w->link);
        release(r, w);
        if (!flush_worker(r, w, err))
            return false;
    }
    for (int i = 0; r->phase == PHASE_PROBE && i < r->plan->connections; i++) {
        if (!mono_before(r->now, r->clients[i].next_probe))
            probe(r, &r->clients[i]);
        *next = mono_min(*next, r->clients[i].next_probe);
    }
    return start_cycles(r, next, err);
}

/* A timeout on every epoll_wait() would start and cancel a kernel timer for each request. */
static void wake_by(struct run *r, struct mono_time deadline)
{
    if (!mono_before(deadline, r->alarm))
        return;
    int64_t ns = os_sleep_span(r->now, deadline).ns + 1; /* Zero would disarm it. */
    struct itimerspec setting = {.it_value = {ns / NS_PER_S, ns % NS_PER_S}};
    int status = timerfd_settime(r->timer, 0, &setting, NULL);
    BATON_ASSERT(status == 0);
    r->alarm = deadline;
}

/* All reads come before any write. So a grant that arrives in the same turn as another is known to
 * overlap it, and the server is woken once for many requests. */
static bool handle_events(struct run *r, struct error *err)
{
    struct epoll_event events[EVENTS_MAX];
    struct client *active[EVENTS_MAX];
    int active_count = 0, count = epoll_wait(r->epoll, events, EVENTS_MAX, -1);
    for (int i = 0; i < count; i++) {
        r->now = os_now();
        if (!events[i].data.ptr) {
            r->alarm = MONO_NEVER;
            continue;
        }
        struct client *c = CONTAINER_OF(events[i].data.ptr, struct client, channel);
        active[active_count++] = c;
        if (!channel_read(&c->channel, events[i].events, err) && !on_failure(r, c, err))
            return false;
    }
    for (int i = 0; i < active_count; i++)
        if (!flush(r, active[i], err))
            return false;
    return true;
}

static bool turn(struct run *r, struct error *err)
{
    struct span patience = {span_ms(SILENCE_MAX_MS).ns + r->plan->hold.ns};
    struct mono_time next = mono_add(r->last_progress, patience);
    if (!mono_before(r->now, next))
        return error_set(err, "nothing was granted for %s", text_show_span(patience).text);
    if (!run_timers(r, &next, err))
        return false;
    r->holders -= r->releasing;
    r->releasing = 0;
    wake_by(r, next);

    return r->unfinished == 0 || handle_events(r, err);
}

static void begin_phase(struct run *r, enum phase phase, int unfinished)
{
    r->phase = phase;
    r->unfinished = unfinished;
    r->now = r->last_progress = os_now();
}

static bool finish_phase(struct run *r, struct error *err)
{
    for (int i = 0; i < r->plan->connections; i++)
        if (!flush(r, &r->clients[i], err))
            return false;
    while (r->unfinished > 0)
        if (!turn(r, err))
            return false;
    return true;
}

static bool greet(struct run *r, struct error *err)
{
    begin_phase(r, PHASE_GREET, r->plan->connections);
    for (int i = 0; i < r->plan->connections; i++)
        if (!channel_open(&r->clients[i].channel, err))
            return on_failure(r, &r->clients[i], err);
    return finish_phase(r, err);
}

static bool work(struct run *r, struct error *err)
{
    const struct load_plan *plan = r->plan;
    bool fill = plan->mode == LOAD_FILL;
    begin_phase(r, PHASE_WORK, plan->connections * plan->depth);
    r->next_start = r->now;
    r->measure_from = fill ? r->now : mono_add(r->now, plan->warm_up);
    r->measure_until = fill ? MONO_NEVER : mono_add(r->measure_from, plan->duration);
    for (int i = 0; i < plan->connections * plan->depth; i++)
        continue_work(r, &r->workers[i]);
    if (!finish_phase(r, err))
        return false;
    r->result->elapsed = fill ? mono_since(r->now, r->measure_from) : plan->duration;
    if (fill && r->result->elapsed.ns >= plan->ttl.ns)
        return error_set(err, "the first locks ran out before the last were taken, after %s",
                         text_show_span(r->result->elapsed).text);
    return true;
}

static bool fail_over(struct run *r, struct error *err)
{
    const struct load_plan *plan = r->plan;
    BATON_ASSERT(plan->victim > 0);
    begin_phase(r, PHASE_PROBE, 1);
    r->signalled = r->now;
    if (kill(plan->victim, plan->signal) != 0)
        return error_set(err, "cannot signal process %d: %s", plan->victim, strerror(errno));
    /* Staggered, so that a fresh request is never long in coming. */
    for (int i = 0; i < plan->connections; i++)
        r->clients[i].next_probe =
            mono_add(r->now, span_ms(PROBE_DELAY_MS + i * PROBE_PATIENCE_MS / plan->connections));
    return finish_phase(r, err);
}

static void make_clients(struct run *r)
{
    const struct load_plan *plan = r->plan;
    r->clients = mem_alloc(sizeof *r->clients * (size_t)plan->connections);
    r->workers = mem_alloc(sizeof *r->workers * (size_t)(plan->connections * plan->depth));
    for (int i = 0; i < plan->connections; i++) {
        struct client *c = &r->clients[i];
        struct worker *workers = &r->workers[i * plan->depth];
        c->run = r;
        c->channel = (struct channel){
            .link = {.plan = plan, .first_lane = &workers->lane},
            .server = &plan->servers[(size_t)i % plan->server_count],
            .epoll = r->epoll,
            .socket = -1,
        };
        if (plan->protocol->session_size)
            c->channel.link.session = mem_alloc(plan->protocol->session_size);
        list_init(&c->channel.link.awaited);
        for (int j = 0; j < plan->depth; j++)
            workers[j].lane.link = &c->channel.link;
    }
}

static void free_run(struct run *r)
{
    for (int i = 0; i < r->plan->connections; i++) {
        channel_close(&r->clients[i].channel);
        free(r->clients[i].channel.link.session);
    }
    for (int i = 0; i < r->plan->connections * r->plan->depth; i++)
        buffer_free(&r->workers[i].name);
    free(r->clients);
    free(r->workers);
    close(r->timer);
    close(r->epoll);
}

bool load_run(const struct load_plan *plan, struct load_result *result, struct error *err)
{
    BATON_ASSERT(plan->connections > 0 && plan->depth > 0 && plan->server_count > 0);
    /* A request that waits would hold back the release that it waits for. */
    BATON_ASSERT(plan->depth == 1 || (plan->protocol->pipelines && !plan->one_name));

    BATON_ASSERT(plan->rate == 0 || plan->mode == LOAD_CYCLES);

    memset(result, 0, sizeof *result);
    struct run r = {.plan = plan, .result = result, .alarm = MONO_NEVER};
    r.epoll = epoll_create1(EPOLL_CLOEXEC);
    r.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    os_random(&r.id, sizeof r.id);
    list_init(&r.holding);
    list_init(&r.idle);
    make_clients(&r);

    struct epoll_event timer_event = {EPOLLIN | EPOLLET, {.ptr = NULL}};
    bool ok = epoll_ctl(r.epoll, EPOLL_CTL_ADD, r.timer, &timer_event) == 0 ||
              error_set(err, "cannot make an event loop: %s", strerror(errno));
    ok = ok && greet(&r, err) && work(&r, err) &&
         (plan->mode != LOAD_FAILOVER || fail_over(&r, err));
    free_run(&r);
    return ok;
}
