#include "lock/desk.h"

#include <endian.h>
#include <stdlib.h>

#include "base/memory.h"
#include "wire/limits.h"

enum { SPARES_MAX = 1024, SPARE_BYTES_MAX = 256 };

static void on_win(struct contests *contests, struct entrant *winner);

void desk_init(struct desk *d, struct views *views, struct arbiter *arbiter)
{
    *d = (struct desk){.views = views, .arbiter = arbiter};
    list_init(&d->requests);
    list_init(&d->spares);
    contests_init(&d->contests, arbiter->ledger, on_win);
}

static void free_all(struct list *requests)
{
    LIST_EACH (r, requests, struct request, link) {
        buffer_free(&r->op);
        free(r);
    }
}

void desk_free(struct desk *d)
{
    contests_clear(&d->contests);
    free_all(&d->requests);
    free_all(&d->spares);
    index_free(&d->by_number);
    buffer_free(&d->message);
}

static struct host *host_of(const struct desk *d)
{
    return d->views->links->host;
}

static uint64_t hash_of(uint64_t number)
{
    return rng_next(&(struct rng){number});
}

struct op request_op(const struct request *r)
{
    struct op op;
    op_take(&(struct reader){.rest = buffer_bytes(&r->op)}, &op);
    return op;
}

/* Starts a MSG_REQUEST, to which the op is to be added. */
static struct buffer *compose(struct desk *d, const struct request *r)
{
    d->message.size = 0;
    put_number(&d->message, d->views->view.epoch);
    put_number(&d->message, r->number);
    put_number(&d->message, r->entrant.stamp);
    put_number(&d->message, r->sent);
    put_number(&d->message, (uint64_t)mono_since(host_of(d)->now, r->received).ns);
    return &d->message;
}

/* Returns false if there is no coordinator within reach. */
static bool send(struct desk *d)
{
    struct links *links = d->views->links;
    int coordinator = d->views->view.coordinator;
    if (views_coordinating(d->views)) {
        arbiter_on_request(d->arbiter, coordinator,
                           &(struct reader){.rest = buffer_bytes(&d->message)});
        return true;
    }
    buffer_append(links_compose(links), d->message.data, d->message.size);
    links_send(links, set_of(coordinator), MSG_REQUEST);
    return set_has(links->up, coordinator);
}

static void forward(struct desk *d, struct request *r)
{
    if (r->contends) {
        /* Outside the view its Lamport clock may lag, which would let the request jump the queue.
         */
        if (!d->views->member)
            return;
        struct op op = request_op(r);
        contests_enter(&d->contests, &r->entrant, op.name, op.id);
    }
    buffer_append(compose(d, r), r->op.data, r->op.size);
    r->sent |= send(d);
}

static bool has_id(const struct op *op)
{
    return op->kind == OP_LOCK || op->wait.ns > 0;
}

static void send_notice(struct desk *d, const struct request *r, enum op_kind kind)
{
    struct op op = request_op(r);
    op_put(compose(d, r),
           &(struct op){
               .kind = kind, .follows = true, .name = op.name, .id = op.id, .token = r->number});
    send(d);
}

static void on_win(struct contests *contests, struct entrant *winner)
{
    send_notice(CONTAINER_OF(contests, struct desk, contests),
                CONTAINER_OF(winner, struct request, entrant), OP_TURN);
}

static struct request *new_request(struct desk *d)
{
    if (d->spare_count == 0)
        return mem_alloc(sizeof(struct request));
    struct request *r = CONTAINER_OF(d->spares.previous, struct request, link);
    list_remove(&r->link);
    d->spare_count--;
    return r;
}

static void finish(struct desk *d, struct request *r, struct bytes reply)
{
    if (r->contends)
        contests_leave(&d->contests, &r->entrant, request_op(r).id);
    if (r->client)
        r->answer(r->client, reply);
    index_remove(&d->by_number, hash_of(r->number), r);
    list_remove(&r->link);
    if (d->spare_count == SPARES_MAX || r->op.capacity > SPARE_BYTES_MAX) {
        buffer_free(&r->op);
        free(r);
        return;
    }
    r->op.size = 0;
    list_insert_before(&d->spares, &r->link);
    d->spare_count++;
}

struct request *desk_submit(struct desk *d, const struct op *op, answer_handler *answer,
                            void *client)
{
    struct host *host = host_of(d);
    struct request *r = new_request(d);
    *r = (struct request){
        .number = ++d->last_number,
        .received = host->now,
        .patience =
            mono_max(host_after(host, op->wait), host_after(host, span_ms(FAILOVER_WAIT_MS))),
        .op = r->op,
        .answer = answer,
        .client = client,
    };
    struct op sent = *op;
    struct node_made_id id = {htole64(host->incarnation), htole64(r->number)};
    if (has_id(op) && !op->named)
        sent.id = (struct bytes){(const char *)&id, sizeof id};
    r->contends = op->kind == OP_LOCK && contests_are_held(&d->contests);
    op_put(&r->op, &sent);

    list_insert_before(&d->requests, &r->link);
    index_add(&d->by_number, hash_of(r->number), r);
    forward(d, r);
    return r;
}

void desk_abandon(struct desk *d, struct request *r)
{
    struct op op = request_op(r);
    if (r->abandoned || !has_id(&op))
        return;
    r->abandoned = true;
    r->patience = mono_min(r->patience, host_of(d)->now);
    send_notice(d, r, OP_ABANDON);
}

void desk_detach(struct desk *d, struct request *r)
{
    r->client = NULL;
    desk_abandon(d, r);
}

bool desk_expects_reply(const struct desk *d)
{
    LIST_EACH (r, &d->requests, struct request, link)
        if (request_op(r).wait.ns == 0)
            return true;
    return false;
}

void desk_repeat_all(struct desk *d)
{
    LIST_EACH (r, &d->requests, struct request, link) {
        if (r->abandoned)
            finish(d, r, (struct bytes){0});
        else
            forward(d, r);
    }
}

/* A node that was cut off took itself for a member, and gave out stamps from a clock that lagged.
 * They would jump the queue. A request that has a place in the ledger gets its stamp back. */
static void forget_stamps(struct desk *d)
{
    LIST_EACH (r, &d->requests, struct request, link)
        r->entrant.stamp = 0;
}

void desk_on_view(struct desk *d)
{
    if (d->views->member) {
        if (d->views->view.epoch != d->member_epoch + 1)
            forget_stamps(d);
        d->member_epoch = d->views->view.epoch;
    }
    contests_clear(&d->contests);
    desk_repeat_all(d);
}

struct request *desk_find(const struct desk *d, uint64_t number)
{
    /* No two numbers have the same hash. */
    return index_next(&d->by_number, hash_of(number), &(size_t){0});
}

void desk_on_reply(void *desk, uint64_t number, struct bytes reply)
{
    struct request *r = desk_find(desk, number);
    if (r)
        finish(desk, r, reply);
}

void desk_on_message(struct desk *d, int from, struct reader *in)
{
    uint64_t epoch = take_number(in), number = take_number(in);
    struct bytes reply = take_bytes(in, SIZE_MAX);
    if (!in->failed && epoch == d->views->view.epoch && from == d->views->view.coordinator)
        desk_on_reply(d, number, reply);
}

static void give_up(struct desk *d, struct request *r, bool served)
{
    const struct links *links = d->views->links;
    node_set reach = links_reach(links), missing = links->roster->nodes & ~reach;
    struct buffer reply = {0};
    if (!r->abandoned && served)
        resp_put_error(&reply,
                       "NOQUORUM the coordinator cannot finish this; see STATUS on each node");
    else if (!r->abandoned)
        resp_put_error(
            &reply, "NOQUORUM there is no active view; node %s reaches %d of %d nodes%s%s",
            links_name(links, links_self(links)), set_size(reach), set_size(links->roster->nodes),
            missing ? ", but not " : "", roster_list(links->roster, missing).text);
    send_notice(d, r, OP_ABANDON);
    finish(d, r, buffer_bytes(&reply));
    buffer_free(&reply);
}

void desk_on_beat(struct desk *d)
{
    /* A working coordinator ends a wait itself, since only it knows whether the lock is busy. */
    struct host *host = host_of(d);
    bool served = views_served(d->views);
    if (served && !host_reached(host, d->sweep_at))
        return;
    d->sweep_at = host_after(host, span_ms(1000));
    struct span slack = served ? host_timeouts(host, 4) : (struct span){0};
    LIST_EACH (r, &d->requests, struct request, link)
        if (host_reached(host, mono_add(r->patience, slack)))
            give_up(d, r, served);
}
