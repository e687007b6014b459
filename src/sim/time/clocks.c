#include "sim/time/clocks.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "sim/time/honesty.h"

#define FIRST_DAY_NS (INT64_C(1798761600) * NS_PER_S) /* 1 January 2027. */

static const struct ntp_keys NO_KEYS;

/* On its way to a server, or back. An empty one is the end of a name lookup. */
struct packet {
    struct list link;
    struct machine_clocks *client;
    size_t source;
    struct ntp_packet ntp;
};

struct utc_time clocks_utc(const struct clocks *c)
{
    bool has_leapt = !mono_before(c->world->now, c->leap_at);
    return (struct utc_time){c->epoch.ns + c->world->now.ns - (has_leapt ? NS_PER_S : 0)};
}

static void fill_randomly(void *clocks, void *out, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = (uint8_t)rng_next(&((struct clocks *)clocks)->rng);
}

static void travel(struct packet *p, errand_handler *arrive)
{
    struct world *w = p->client->clocks->world;
    world_after(w, world_draw(w, w->delay), arrive, p);
}

static void discard(struct packet *p)
{
    list_remove(&p->link);
    free(p);
}

static void reach_client(struct world *w, void *subject)
{
    struct packet *p = subject;
    struct machine_clocks *m = p->client;
    if (m->service && m->machine->site.paused) {
        world_after(w, m->sleeping.ns ? m->sleeping : w->settings.failure_timeout, reach_client, p);
        return;
    }
    if (m->service && p->ntp.size == 0)
        time_service_on_connected(m->service, p->source, (struct time_endpoint){.address = ""});
    else if (m->service)
        time_service_on_packet(m->service, p->source, ntp_packet_bytes(&p->ntp),
                               machine_clock(m->machine));
    if (m->service)
        machine_wake(m->machine);
    discard(p);
}

static void reach_server(struct world *w, void *subject)
{
    struct packet *p = subject;
    struct clocks *c = p->client->clocks;
    struct time_server *s = &c->servers[p->source];
    struct ntp_request request = {ntp_packet_bytes(&p->ntp), w->now, 0, true};
    struct ntp_answer answer;
    if (s->silent || p->client->offline || !ntp_server_accept(&s->ntp, &request, &answer)) {
        discard(p);
        return;
    }
    bool leap_is_due = c->leap_at.ns != MONO_NEVER.ns && mono_before(w->now, c->leap_at);
    struct ntp_standing standing = {
        .target = {.at = w->now,
                   .offset_ns = clocks_utc(c).ns + s->wrong.ns - w->now.ns,
                   .above_ns = (double)s->dispersion.ns,
                   .firm_until = MONO_NEVER},
        .stratum = s->stratum,
        .leap = leap_is_due ? NTP_LEAP_INSERT : NTP_LEAP_NONE,
    };
    answer.kiss = s->kiss;
    ntp_server_reply(&answer, &standing, w->now, &p->ntp);
    travel(p, reach_client);
}

static struct packet *new_packet(struct machine_clocks *m, size_t source)
{
    struct packet *p = mem_alloc(sizeof *p);
    p->client = m;
    p->source = source;
    list_insert_before(&m->clocks->packets, &p->link);
    return p;
}

static void connect_source(void *context, size_t source, unsigned attempt)
{
    (void)attempt;
    travel(new_packet(context, source), reach_client);
}

static void send_packet(void *context, size_t source, struct bytes data)
{
    struct packet *p = new_packet(context, source);
    memcpy(p->ntp.data, data.data, p->ntp.size = data.size);
    travel(p, reach_server);
}

static struct host_clocks read_clocks(void *context)
{
    const struct machine_clocks *m = context;
    return (struct host_clocks){
        machine_clock(m->machine), {clocks_utc(m->clocks).ns + m->skew.ns}, m->suspended};
}

static void draw_bytes(void *context, void *out, size_t size)
{
    fill_randomly(((struct machine_clocks *)context)->clocks, out, size);
}

static void log_line(void *context, const char *line)
{
    const struct machine *m = ((struct machine_clocks *)context)->machine;
    world_narrate(m->world, &m->site, "%s", line);
}

static void on_target(void *context, const struct time_target *target)
{
    (void)target;
    struct machine_clocks *m = context;
    m->timed_roster = m->machine->node->store.roster.version;
}

struct machine_clocks *clocks_of(struct clocks *c, struct machine *m)
{
    struct machine_clocks *found = c->machines;
    while (found->machine && found->machine != m)
        found++;
    if (!found->machine) {
        *found = (struct machine_clocks){.clocks = c, .machine = m};
        time_config_init(&found->config);
    }
    return found;
}

void clocks_use_servers(struct machine_clocks *m, int count, const char *poll)
{
    BATON_ASSERT(count <= TIME_SERVERS && !m->service);
    for (int i = 1; i <= count; i++) {
        char url[64];
        struct error err;
        snprintf(url, sizeof url, poll ? "ntp://server%d?poll=%s" : "ntp://server%d", i, poll);
        bool added = time_config_add_source(&m->config, url, &err);
        BATON_ASSERT(added);
    }
}

void clocks_set_drift(struct machine_clocks *m, int ppm)
{
    struct mono_time before = machine_clock(m->machine);
    m->machine->site.drift_ppm = ppm;
    m->machine->site.origin_ns += mono_since(before, machine_clock(m->machine)).ns;
}

static void wake(struct world *w, void *subject)
{
    struct machine_clocks *m = subject;
    int64_t wrong_ns = rng_between(&w->rng, -NS_PER_S, NS_PER_S);
    wrong_ns = wrong_ns > -m->sleeping.ns / 2 ? wrong_ns : -m->sleeping.ns / 2;
    m->suspended.ns += m->sleeping.ns + wrong_ns;
    m->machine->site.origin_ns += wrong_ns;
    m->sleeping.ns = 0;
    machine_set_paused(m->machine, false);
}

void clocks_sleep(struct machine_clocks *m, struct span length)
{
    if (!m->service || m->machine->site.paused)
        return;
    m->sleeping = length;
    machine_set_paused(m->machine, true);
    world_after(m->clocks->world, length, wake, m);
}

enum time_reference clocks_read(struct machine_clocks *m, struct time_reading *reading)
{
    return m->service && !m->sleeping.ns ? time_service_read(m->service, reading) : REFERENCE_NONE;
}

static void on_turn(struct world *w, void *self, struct machine *machine)
{
    (void)w;
    honesty_check(clocks_of(self, machine));
}

static void on_boot(struct world *w, void *self, struct machine *machine)
{
    (void)w;
    struct machine_clocks *m = clocks_of(self, machine);
    m->last_now.ns = 0;
    m->service = machine->node->time.service =
        time_service_new(&m->config, NULL,
                         (struct time_host){m, read_clocks, draw_bytes, log_line, connect_source,
                                            send_packet, on_target, NULL});
}

static void on_exit_node(struct world *w, void *self, struct machine *machine)
{
    (void)w;
    struct machine_clocks *m = clocks_of(self, machine);
    time_service_free(m->service);
    m->service = machine->node->time.service = NULL;
}

static void start(struct world *w, void *self)
{
    struct clocks *c = self;
    *c = (struct clocks){.world = w, .rng = w->rng, .epoch = {FIRST_DAY_NS}, .leap_at = MONO_NEVER};
    list_init(&c->packets);
    for (struct time_server *s = c->servers; s < c->servers + TIME_SERVERS; s++) {
        s->stratum = 1;
        s->ntp.keys = &NO_KEYS;
    }
}

static void free_clocks(void *self)
{
    struct clocks *c = self;
    LIST_EACH (p, &c->packets, struct packet, link)
        free(p);
    for (struct machine_clocks *m = c->machines; m < c->machines + MACHINES_MAX; m++) {
        if (m->service)
            time_service_free(m->service);
        time_config_free(&m->config);
    }
}

const struct part CLOCKS = {.size = sizeof(struct clocks),
                            .start = start,
                            .on_boot = on_boot,
                            .on_turn = on_turn,
                            .on_exit = on_exit_node,
                            .free = free_clocks};
