#include "lock/mutex/central.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

static struct host *host_of(const struct central *c)
{
    return c->book->host;
}

static struct place *place_of(const struct central *c, const struct op *op)
{
    return queues_find_place(&c->book->queues, queues_find(&c->book->queues, op->name), op->id);
}

static bool is_held(const struct central *c, struct bytes name)
{
    return table_find(&c->book->table, name) != NULL;
}

/* Returns what queues_remove() does. */
static struct queue *leave(struct central *c, struct place *p)
{
    timers_cancel(&c->timers, &p->timer);
    free(p->job);
    return book_dequeue(c->book, p);
}

/* The first place that is not to be passed over. A waiter that is away is passed over, except just
 * after a failover, when it is probably on its way here. */
static struct place *first_in_line(const struct central *c, struct queue *queue, bool patient)
{
    bool grace = patient && !host_reached(host_of(c), c->grace_until);
    if (queue)
        LIST_EACH (p, &queue->places, struct place, link)
            if (p->job || (grace && p->inherited))
                return p;
    return NULL;
}

static bool try_grant(struct central *c, const struct job *job)
{
    const struct op *op = &job->op;
    if (!allowance_permits(c->allowance, op->ttl_ms) || !allowance_has_token(c->allowance) ||
        !host_reached(host_of(c), c->book->quarantine_until))
        return false;
    struct terms terms = {
        .name = op->name,
        .id = op->id,
        .value = op->value,
        .owner = op->owner,
        .token = allowance_take_token(c->allowance),
        .ttl_ms = op->ttl_ms,
        .longest_s = lease_seconds(op->ttl_ms),
        .left = span_ms(op->ttl_ms),
        .keep = span_ms(op->at_least_ms),
    };
    book_grant(c->book, &terms);
    reply_lease(c->replies, job, terms.token, op->ttl_ms);
    return true;
}

static void stall(struct central *c)
{
    struct host *host = host_of(c);
    if (!c->stalled) {
        c->retry_at = MONO_NEVER;
        c->retry_serial = c->allowance->consensus->decree.serial;
    }
    c->stalled = true;
    if (!host_reached(host, c->grace_until))
        c->retry_at = mono_min(c->retry_at, c->grace_until);
    if (!host_reached(host, c->book->quarantine_until))
        c->retry_at = mono_min(c->retry_at, c->book->quarantine_until);
}

void central_advance(struct central *c, struct queue *queue)
{
    if (!queue || is_held(c, queue_name(queue)))
        return;
    struct place *p = first_in_line(c, queue, true);
    if (p && p->job && try_grant(c, p->job))
        leave(c, p);
    else if (p)
        stall(c);
}

/* For a request that will wait no longer. It passes those who are away: were they never to return,
 * a cron job that every host tries once would run nowhere. */
static void decide(struct central *c, const struct job *job, struct queue *queue, bool held)
{
    struct place *first = held ? NULL : first_in_line(c, queue, false);
    if (held || (first && first->job != job))
        reply_busy(c->replies, job);
    else if (!try_grant(c, job))
        reply_error(c->replies, job,
                    "NOQUORUM the cluster cannot record its limits; see STATUS on each node");
}

/* A resend and its original may both be repeated after a failover, in either order. */
static bool yields_to_resend(struct central *c, struct place *p, const struct job *job)
{
    bool newer = !mono_before(job->arrived, p->job->arrived);
    reply_error(c->replies, newer ? p->job : job, "ERR a later LOCK with the same ID took over");
    return newer;
}

static void wait_in(struct central *c, struct place *p, const struct job *job)
{
    if (p->job && !yields_to_resend(c, p, job))
        return;
    free(p->job);
    p->job = job_keep(job);
    p->inherited = false;
    timers_set(&c->timers, &p->timer, job_deadline(job));
    central_advance(c, p->queue);
}

static bool refuse_in_quarantine(struct central *c, const struct job *job)
{
    struct span left = book_quarantine_left(c->book);
    if (left.ns == 0 || !mono_before(job_deadline(job), c->book->quarantine_until))
        return false;
    resp_put_error(replies_compose(c->replies),
                   "QUARANTINE %" PRId64 " ms left: too many nodes restarted, so earlier leases "
                   "are being waited out",
                   span_to_ms_up(left));
    replies_hold(c->replies, job);
    return true;
}

void central_request(struct central *c, const struct job *job, bool held)
{
    const struct op *op = &job->op;
    struct queue *queue = queues_find(&c->book->queues, op->name);
    struct place *p = queues_find_place(&c->book->queues, queue, op->id);
    if (refuse_in_quarantine(c, job))
        return;
    if (p)
        wait_in(c, p, job);
    else if (host_reached(host_of(c), job_deadline(job)))
        decide(c, job, queue, held);
    else if (!held && !first_in_line(c, queue, true) && try_grant(c, job))
        return;
    else if (queues_waiters(&c->book->queues) >= WAITERS_MAX)
        reply_error(c->replies, job, "LIMIT 100000 requests are waiting already");
    else
        wait_in(c, book_enqueue(c->book, op->name, op->id, op->named), job);
}

bool central_cancel(struct central *c, const struct op *op)
{
    struct place *p = place_of(c, op);
    if (!p)
        return false;
    if (p->job)
        reply_busy(c->replies, p->job);
    central_advance(c, leave(c, p));
    return true;
}

/* The waiter has gone. If it can come back, its place is kept for a moment. */
static struct queue *step_away(struct central *c, struct place *p)
{
    if (!p->named)
        return leave(c, p);
    free(p->job);
    p->job = NULL;
    timers_set(&c->timers, &p->timer, host_after(host_of(c), span_ms(PLACE_KEPT_MS)));
    return p->queue;
}

void central_abandon(struct central *c, const struct job *notice)
{
    struct place *p = place_of(c, &notice->op);
    if (!p || !p->job || p->job->origin != notice->origin || p->job->number != notice->op.token)
        return;
    replies_compose(c->replies);
    replies_hold(c->replies, p->job);
    central_advance(c, step_away(c, p));
}

/* Calls step_away() on each place for which `gone` holds. */
static void sweep(struct central *c, bool (*gone)(struct central *, struct place *, int), int slot)
{
    LIST_EACH (q, &c->book->queues.all, struct queue, link) {
        struct queue *left = q;
        for (struct list *at = q->places.next; left && at != &left->places;) {
            struct place *p = CONTAINER_OF(at, struct place, link);
            at = at->next;
            if (gone(c, p, slot))
                left = step_away(c, p);
        }
        central_advance(c, left);
    }
}

static bool came_from(struct central *c, struct place *p, int slot)
{
    (void)c;
    return p->job && p->job->origin == slot;
}

void central_on_link_down(struct central *c, int slot)
{
    sweep(c, came_from, slot);
}

/* Only the node that made up an id can repeat its request. */
static bool can_return(const struct central *c, const struct place *p)
{
    const struct links *links = c->replies->ledger->links;
    struct node_made_id id;
    if (p->named || p->id_size != sizeof id)
        return p->named;
    memcpy(&id, p->id, sizeof id);
    NODE_SET_EACH (slot, links_reach(links))
        if (links->to[slot].incarnation == le64toh(id.incarnation_le))
            return true;
    return false;
}

static bool inherit(struct central *c, struct place *p, int unused)
{
    (void)unused;
    p->inherited = true;
    struct span kept = {span_ms(PLACE_KEPT_MS).ns + host_of(c)->settings.failure_timeout.ns};
    timers_set(&c->timers, &p->timer, host_after(host_of(c), kept));
    return !can_return(c, p);
}

void central_start(struct central *c)
{
    c->grace_until = host_after(host_of(c), host_timeouts(host_of(c), 1));
    sweep(c, inherit, NO_NODE);
}

void central_stop(struct central *c)
{
    while (c->timers.count > 0) {
        struct place *p = CONTAINER_OF(c->timers.heap[c->timers.count], struct place, timer);
        timers_cancel(&c->timers, &p->timer);
        free(p->job);
        p->job = NULL;
    }
    timers_free(&c->timers);
    c->stalled = false;
}

void central_turn(struct central *c)
{
    struct host *host = host_of(c);
    if (c->stalled && (host_reached(host, c->retry_at) ||
                       c->retry_serial != c->allowance->consensus->decree.serial)) {
        c->stalled = false;
        LIST_EACH (q, &c->book->queues.all, struct queue, link)
            central_advance(c, q);
    }
    for (struct timer *due; (due = timers_due(&c->timers, host->now));) {
        struct place *p = CONTAINER_OF(due, struct place, timer);
        if (p->job)
            decide(c, p->job, p->queue, is_held(c, queue_name(p->queue)));
        central_advance(c, leave(c, p));
    }
}

struct mono_time central_deadline(const struct central *c)
{
    return mono_min(timers_next(&c->timers), c->stalled ? c->retry_at : MONO_NEVER);
}
