#include "sim/machine.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

enum { FIRST_PORT = 7001, RESTLESS_TURNS_MAX = 2000 };

static struct machine *machine_at(const struct end *e)
{
    return CONTAINER_OF(e->site, struct machine, site);
}

/* NULL for a client. */
static struct machine *peer_of(const struct end *e)
{
    MACHINE_EACH (m, e->world)
        if (&m->site == e->far->site)
            return m;
    return NULL;
}

/* Never at this very instant, so that inputs which arrive together share a turn. */
void machine_wake(struct machine *m)
{
    struct world *w = m->world;
    struct mono_time at = {w->now.ns + 1 + world_draw(w, w->turn_delay).ns};
    m->restless_turns = 0;
    if (!m->turn.timer.position || mono_before(at, m->turn.timer.at))
        alarm_set(w, &m->turn, at);
}

static void on_data(struct end *e, struct bytes data)
{
    struct machine *m = machine_at(e);
    node_on_input(m->node, machine_clock(m), e->owner, data);
    machine_wake(m);
}

static void close_channel(struct machine *m, struct channel *channel)
{
    network_close(channel->driver);
    node_on_closed(m->node, machine_clock(m), channel);
    machine_wake(m);
}

static void on_end(struct end *e, bool reset)
{
    struct machine *m = machine_at(e);
    if (reset) {
        close_channel(m, e->owner);
        return;
    }
    node_on_end(m->node, machine_clock(m), e->owner);
    machine_wake(m);
}

static void attach(struct end *e, struct channel *channel)
{
    static const struct end_handlers HANDLERS = {on_data, on_end};
    e->handlers = &HANDLERS;
    e->owner = channel;
    channel->driver = e;
}

bool machine_accept(struct machine *m, struct end *e)
{
    if (m->node)
        attach(e, node_accept(m->node, machine_clock(m)));
    return m->node != NULL;
}

/* Tells the parts of each message, and sometimes breaks the write inside one. */
static void write_to_peer(struct machine *m, struct machine *peer, struct end *e, struct bytes data)
{
    struct world *w = m->world;
    struct bytes rest = data;
    for (struct message message;
         message_take(&rest, PEER_MESSAGE_MAX, &message) && !message.body.failed;) {
        if (message.kind == MSG_STAMP) /* A traced run must draw the same random numbers. */
            continue;
        w->messages[message.kind]++;
        WORLD_TELL(w, on_send, m, peer, &message);
        if (w->split_chance > 0 && world_chance(w, w->split_chance)) {
            size_t size = data.size - rest.size - (size_t)world_pick(w, 6) - 1;
            network_send(e, (struct bytes){data.data, size});
            data = bytes_skip(data, size);
        }
    }
    network_send(e, data);
}

static void serve_channel(struct machine *m, struct channel *channel)
{
    struct end *e = channel->driver;
    if (channel->out.size > 0) {
        struct machine *peer = peer_of(e);
        if (peer)
            write_to_peer(m, peer, e, buffer_bytes(&channel->out));
        else
            network_send(e, buffer_bytes(&channel->out));
        channel->out.size = 0;
        if (channel->congested)
            node_on_drained(m->node, channel);
    }
    if (channel->closing)
        close_channel(m, channel);
    else
        network_set_reading(e, !channel->paused);
}

struct machine *machine_dialled(struct world *w, const struct node *n, int slot)
{
    int callee = node_address(n, slot)->port - FIRST_PORT;
    return callee >= 0 && callee < w->machine_count ? w->machines[callee] : NULL;
}

static void dial(struct machine *m, struct channel *channel, int slot)
{
    struct world *w = m->world;
    struct machine *callee = machine_dialled(w, m->node, slot);
    if (!callee) {
        node_on_closed(m->node, machine_clock(m), channel);
        return;
    }
    attach(network_connect(w, &m->site, callee), channel);
    /* The mark that opens a dial is no message. */
    network_send(channel->driver, (struct bytes){channel->out.data, 1});
    buffer_consume(&channel->out, 1);
}

static void commit_write(struct disk *d)
{
    d->image.size = 0;
    buffer_append(&d->image, d->writing.data, d->writing.size);
}

/* A write that is reported to have failed may have reached the disk all the same. */
static void on_written(struct world *w, struct alarm *alarm)
{
    struct machine *m = CONTAINER_OF(alarm, struct machine, disk.alarm);
    if (m->site.paused)
        return;
    if (!m->disk.failing || world_chance(w, 0.3))
        commit_write(&m->disk);
    m->disk.writing = (struct bytes){0};
    node_on_saved(m->node, machine_clock(m), m->disk.failing ? "Input/output error" : NULL);
    machine_wake(m);
}

static void begin_write(struct machine *m)
{
    struct world *w = m->world;
    struct mono_time done = mono_add(mono_add(w->now, m->disk.lag), world_draw(w, w->disk_delay));
    alarm_set(w, &m->disk.alarm, done);
    WORLD_TELL(w, on_write, m);
}

static void end_process(struct machine *m, bool abort)
{
    struct world *w = m->world;
    WORLD_TELL(w, on_exit, m);
    if (m->disk.writing.size > 0 && world_chance(w, 0.5))
        commit_write(&m->disk);
    m->disk.writing = (struct bytes){0};
    alarm_cancel(w, &m->disk.alarm);
    alarm_cancel(w, &m->turn);
    network_close_site(w, &m->site, abort);
    node_destroy(m->node);
    m->node = NULL;
    machine_set_paused(m, false);
}

static void sleep_until_deadline(struct machine *m)
{
    struct world *w = m->world;
    struct mono_time at = site_when(&m->site, node_deadline(m->node));
    m->restless_turns = mono_before(w->now, at) ? 0 : m->restless_turns + 1;
    if (m->restless_turns > RESTLESS_TURNS_MAX)
        world_fail(w, "progress: node %s spins, since its deadline stays in the past",
                   m->site.name);
    if (!m->turn.timer.position || mono_before(at, m->turn.timer.at))
        alarm_set(w, &m->turn, mono_max(at, (struct mono_time){w->now.ns + 1}));
}

static void take_turn(struct world *w, struct alarm *alarm)
{
    struct machine *m = CONTAINER_OF(alarm, struct machine, turn);
    if (m->site.paused)
        return;
    node_turn(m->node, machine_clock(m));
    WORLD_TELL(w, on_turn, m);
    struct channel *channel;
    for (int slot; (channel = node_take_dial(m->node, &slot));)
        dial(m, channel, slot);
    while ((channel = node_take_channel(m->node)))
        serve_channel(m, channel);
    if (node_has_stopped(m->node)) {
        world_narrate(w, &m->site, "has stopped");
        end_process(m, false);
        return;
    }
    if (node_take_image(m->node, &m->disk.writing))
        begin_write(m);
    sleep_until_deadline(m);
}

struct machine *machine_add(struct world *w, const char *name)
{
    BATON_ASSERT(w->machine_count < MACHINES_MAX);
    struct machine *m = w->machines[w->machine_count++] = mem_alloc(sizeof *m);
    world_add_site(w, &m->site, name);
    m->world = w;
    m->settings = w->settings;
    memcpy(m->settings.name, m->site.name, sizeof m->settings.name);
    m->turn.ring = take_turn;
    m->disk.alarm.ring = on_written;
    return m;
}

void machine_free(struct machine *m)
{
    if (m->node) {
        m->node->host.log = NULL;
        m->node->host.tap = NULL;
        node_destroy(m->node);
    }
    buffer_free(&m->disk.image);
    free(m);
}

struct address machine_address(const struct machine *m)
{
    struct address address = {"127.0.0.1", FIRST_PORT};
    for (struct machine **at = m->world->machines; *at != m; at++)
        address.port++;
    return address;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct node_entry *)a)->name, ((const struct node_entry *)b)->name);
}

void machines_found(struct world *w)
{
    struct settings *s = &w->settings;
    BATON_ASSERT(w->machine_count <= NODES_MAX);
    MACHINE_EACH (m, w) {
        struct node_entry *entry = &s->founders[s->founder_count++];
        memcpy(entry->name, m->site.name, sizeof entry->name);
        entry->address = machine_address(m);
    }
    qsort(s->founders, (size_t)s->founder_count, sizeof *s->founders, by_name);
    MACHINE_EACH (m, w) {
        memcpy(m->settings.founders, s->founders, sizeof s->founders);
        m->settings.founder_count = s->founder_count;
    }
}

struct machine *machine_named(struct world *w, const char *name)
{
    MACHINE_EACH (m, w)
        if (strcmp(m->site.name, name) == 0)
            return m;
    return NULL;
}

static void log_line(void *machine, const char *line)
{
    struct machine *m = machine;
    world_narrate(m->world, &m->site, "%s", line);
}

void machine_start(struct machine *m)
{
    struct world *w = m->world;
    if (m->node || m->retired)
        return;
    struct bytes image = buffer_bytes(&m->disk.image);
    struct node_setup setup = {
        .settings = m->settings,
        .image = image.size > 0 ? &image : NULL,
        .seed = rng_next(&w->rng),
        .clients_max = CLIENTS_MAX,
        .log = w->narrate ? log_line : NULL,
        .log_context = m,
    };
    struct error err;
    m->node = node_create(&setup, machine_clock(m), &err);
    if (!m->node) {
        world_fail(w, "durability: node %s cannot start from its disk: %s", m->site.name, err.text);
        return;
    }
    m->site.off = false;
    WORLD_TELL(w, on_boot, m);
    world_narrate(w, &m->site, "starts");
    network_wake(w);
    machine_wake(m);
}

void machine_stop(struct machine *m)
{
    if (!m->node || m->site.paused)
        return;
    world_say(m->world, &m->site, "is told to stop");
    node_stop(m->node, machine_clock(m));
    machine_wake(m);
}

void machine_crash(struct machine *m)
{
    if (!m->node)
        return;
    world_say(m->world, &m->site, "crashes");
    end_process(m, m->world->split_chance > 0 && world_chance(m->world, 0.5));
}

void machine_power_off(struct machine *m)
{
    if (!m->node)
        return;
    world_say(m->world, &m->site, "loses power");
    m->site.off = true;
    end_process(m, true);
    m->site.origin_ns += rng_between(&m->world->rng, 1, 100) * NS_PER_S - machine_clock(m).ns;
}

void machine_set_paused(struct machine *m, bool paused)
{
    if (paused == m->site.paused || (paused && !m->node))
        return;
    m->site.paused = paused;
    if (!paused)
        network_wake(m->world);
    if (!m->node)
        return;
    world_say(m->world, &m->site, paused ? "freezes" : "continues");
    machine_wake(m);
    if (m->disk.writing.size > 0 && !m->disk.alarm.timer.position)
        alarm_set(m->world, &m->disk.alarm, m->world->now);
}

void machine_suspect(struct machine *m, const struct machine *suspect)
{
    int slot = m->node ? roster_find(m->node->links.roster, suspect->site.name) : NO_NODE;
    if (slot == NO_NODE || m->site.paused)
        return;
    world_say(m->world, &m->site, "suspects %s", suspect->site.name);
    if (m->node->links.to[slot].channel)
        close_channel(m, m->node->links.to[slot].channel);
}

struct machine *machines_coordinator(struct world *w)
{
    struct machine *best = NULL;
    MACHINE_EACH (m, w)
        if (m->node && views_coordinating(&m->node->views) &&
            (!best || m->node->views.view.epoch > best->node->views.view.epoch))
            best = m;
    return best;
}

struct machine *machines_pick(struct world *w)
{
    for (;;) {
        struct machine *m = w->machines[world_pick(w, (size_t)w->machine_count)];
        if (!m->retired)
            return m;
    }
}
