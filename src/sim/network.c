#include "sim/network.h"

#include <stdlib.h>

#include "base/memory.h"
#include "sim/machine.h"

enum segment_kind { SEGMENT_OPEN, SEGMENT_DATA, SEGMENT_END, SEGMENT_RESET };

struct segment {
    struct mono_time arrives;
    enum segment_kind kind;
    unsigned size;
};

struct connection {
    struct list link;
    struct end ends[2];
    struct machine *callee;
    bool accepted, delivering;
};

static struct segment first_segment(const struct end *e)
{
    struct segment s;
    memcpy(&s, e->inbound.data + e->taken, sizeof s);
    return s;
}

static void push(struct end *to, enum segment_kind kind, struct bytes data, struct span extra)
{
    struct world *w = to->world;
    if (to->closed)
        return;
    struct mono_time arrives = mono_add(mono_add(w->now, extra), world_draw(w, w->delay));
    if (to->far->site->lag.ns > 0)
        arrives = mono_add(arrives, world_draw(w, (struct range){.most = to->far->site->lag}));
    to->last_arrival = mono_max(to->last_arrival, arrives);
    if (to->inbound.size == 0)
        alarm_set(w, &to->alarm, to->last_arrival);
    struct segment s = {to->last_arrival, kind, (unsigned)data.size};
    buffer_append(&to->inbound, &s, sizeof s);
    buffer_append(&to->inbound, data.data, data.size);
}

static void drop_inbound(struct end *e)
{
    e->inbound.size = e->taken = 0;
    alarm_cancel(e->world, &e->alarm);
}

static void free_connection(struct connection *c)
{
    list_remove(&c->link);
    buffer_free(&c->ends[0].inbound);
    buffer_free(&c->ends[1].inbound);
    free(c);
}

static void free_if_over(struct connection *c)
{
    if (c->ends[0].closed && c->ends[1].closed && !c->delivering)
        free_connection(c);
}

static bool can_receive(const struct end *e)
{
    const struct site *from = e->far->site, *to = e->site;
    return !(from->cut >> to->index & 1) && !from->off && !to->off && !to->paused && !e->deaf;
}

static void shut(struct end *e, enum segment_kind kind)
{
    e->closed = true;
    drop_inbound(e);
    push(e->far, kind, (struct bytes){0}, (struct span){0});
}

static void hand_over(struct end *e, enum segment_kind kind, struct bytes data)
{
    struct connection *c = e->connection;
    if (kind == SEGMENT_OPEN) {
        c->accepted = machine_accept(c->callee, e);
        if (!c->accepted) {
            drop_inbound(e->far);
            shut(e, SEGMENT_RESET);
        }
    } else if (!e->handlers) {
        shut(e, SEGMENT_END);
    } else if (kind == SEGMENT_DATA) {
        e->handlers->on_data(e, data);
    } else {
        e->handlers->on_end(e, kind == SEGMENT_RESET);
    }
}

/* A segment that cannot be received waits for network_wake(), as if it were being sent again. */
static void deliver(struct world *w, struct alarm *alarm)
{
    struct end *e = CONTAINER_OF(alarm, struct end, alarm);
    struct connection *c = e->connection;
    c->delivering = true;
    while (e->inbound.size > 0 && can_receive(e)) {
        struct segment s = first_segment(e);
        if (mono_before(w->now, s.arrives)) {
            alarm_set(w, alarm, s.arrives);
            break;
        }
        struct bytes data = {e->inbound.data + e->taken + sizeof s, s.size};
        e->taken += sizeof s + s.size;
        if (e->taken == e->inbound.size)
            e->inbound.size = e->taken = 0;
        hand_over(e, s.kind, data);
    }
    c->delivering = false;
    free_if_over(c);
}

struct end *network_connect(struct world *w, struct site *from, struct machine *to)
{
    struct connection *c = mem_alloc(sizeof *c);
    struct site *sites[] = {from, &to->site};
    for (int i = 0; i < 2; i++)
        c->ends[i] = (struct end){.world = w,
                                  .site = sites[i],
                                  .far = &c->ends[1 - i],
                                  .connection = c,
                                  .last_arrival = w->now,
                                  .alarm.ring = deliver};
    c->callee = to;
    list_insert_before(&w->connections, &c->link);
    push(&c->ends[1], SEGMENT_OPEN, (struct bytes){0}, (struct span){0});
    return &c->ends[0];
}

void network_send(struct end *e, struct bytes data)
{
    push(e->far, SEGMENT_DATA, data, (struct span){0});
}

static void close_with(struct end *e, enum segment_kind kind)
{
    shut(e, kind);
    free_if_over(e->connection);
}

void network_close(struct end *e)
{
    close_with(e, SEGMENT_END);
}

void network_abort(struct end *e)
{
    drop_inbound(e->far);
    close_with(e, SEGMENT_RESET);
}

static void wake(struct end *e)
{
    struct world *w = e->world;
    if (e->inbound.size > 0 && !e->alarm.timer.position && can_receive(e))
        alarm_set(w, &e->alarm, mono_add(w->now, world_draw(w, w->delay)));
}

void network_set_reading(struct end *e, bool reading)
{
    if (e->deaf != reading)
        return;
    e->deaf = !reading;
    wake(e);
}

void network_close_site(struct world *w, const struct site *site, bool abort)
{
    LIST_EACH (c, &w->connections, struct connection, link) {
        struct end *e = &c->ends[c->ends[1].site == site];
        if (e->site == site && !e->closed && (e == c->ends || c->accepted))
            (abort ? network_abort : network_close)(e);
    }
}

void network_reset_between(struct world *w, const struct site *a, const struct site *b,
                           struct span unaware)
{
    LIST_EACH (c, &w->connections, struct connection, link) {
        struct end *e = &c->ends[c->ends[1].site == a];
        if (e->site != a || e->far->site != b)
            continue;
        drop_inbound(e);
        drop_inbound(e->far);
        push(e, SEGMENT_RESET, (struct bytes){0}, (struct span){0});
        push(e->far, SEGMENT_RESET, (struct bytes){0}, unaware);
    }
}

void network_set_cut(struct world *w, struct site *from, const struct site *to, bool cut)
{
    uint64_t bit = UINT64_C(1) << to->index;
    bool healed = !cut && (from->cut & bit);
    from->cut = cut ? from->cut | bit : from->cut & ~bit;
    if (healed)
        network_wake(w);
}

void network_wake(struct world *w)
{
    LIST_EACH (c, &w->connections, struct connection, link) {
        wake(&c->ends[0]);
        wake(&c->ends[1]);
    }
}

void network_free(struct world *w)
{
    LIST_EACH (c, &w->connections, struct connection, link)
        free_connection(c);
}
