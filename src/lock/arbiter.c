#include "lock/arbiter.h"

#include <stdlib.h>

#include "base/memory.h"

/* So that a million leases that end together do not hold up the next grant. */
enum { EXPIRIES_PER_TURN = 2000 };

void arbiter_init(struct arbiter *a, struct ledger *ledger, reply_handler *deliver, void *context)
{
    *a = (struct arbiter){.ledger = ledger};
    a->replies = (struct replies){.ledger = ledger, .deliver = deliver, .context = context};
    a->central =
        (struct central){.book = &ledger->book, .allowance = &a->allowance, .replies = &a->replies};
    allowance_start(&a->allowance, ledger->views->consensus, &ledger->book);
}

static struct host *host_of(const struct arbiter *a)
{
    return a->ledger->links->host;
}

static bool is_serving(const struct arbiter *a)
{
    return a->started && ledger_serving(a->ledger);
}

void arbiter_on_view(struct arbiter *a)
{
    for (size_t i = 0; i < a->backlog_count; i++)
        free(a->backlog[i]);
    a->backlog_count = 0;
    a->started = false;
    central_stop(&a->central);
    replies_discard(&a->replies);
    allowance_start(&a->allowance, a->ledger->views->consensus, &a->ledger->book);
}

void arbiter_free(struct arbiter *a)
{
    arbiter_on_view(a);
    replies_free(&a->replies);
    free(a->backlog);
}

static void release(struct arbiter *a, struct grant *g, bool unlocked, bool honour_at_least)
{
    struct book *book = &a->ledger->book;
    struct queue *queue = queues_find(&book->queues, grant_name(g));
    book_release(book, g, unlocked, honour_at_least && !host_reached(host_of(a), g->keep_until));
    central_advance(&a->central, queue);
}

/* The name's grant, lingering or not, once any lease that is over has been ended. */
static struct grant *find_grant(struct arbiter *a, struct bytes name)
{
    struct grant *g = table_find(&a->ledger->book.table, name);
    if (!g || !host_reached(host_of(a), g->timer.at))
        return g;
    release(a, g, false, true);
    return table_find(&a->ledger->book.table, name);
}

/* Each of these returns false to be held back until the decree changes. */

static bool renew(struct arbiter *a, const struct job *job, struct grant *g)
{
    unsigned ttl_ms = job->op.ttl_ms ? job->op.ttl_ms : g->ttl_ms;
    if (!allowance_permits(&a->allowance, ttl_ms))
        return false;
    book_renew(&a->ledger->book, g, ttl_ms);
    reply_lease(&a->replies, job, g->token, ttl_ms);
    return true;
}

static bool lock(struct arbiter *a, const struct job *job, struct grant *g)
{
    const struct table *table = &a->ledger->book.table;
    if (g && !g->lingering && bytes_equal(grant_id(g), job->op.id))
        return renew(a, job, g);
    if (!allowance_permits(&a->allowance, job->op.ttl_ms))
        return false;
    if (!g && (table_count(table) >= GRANTS_MAX || table->bytes >= GRANT_BYTES_MAX))
        reply_error(&a->replies, job, "LIMIT 10000000 locks, or 2 GB of them, are held already");
    else
        central_request(&a->central, job, g != NULL);
    return true;
}

static void unlock(struct arbiter *a, const struct job *job, struct grant *own)
{
    bool done = own || (job->repeated && table_was_unlocked(&a->ledger->book.table, job->op.token));
    if (own)
        release(a, own, true, true);
    reply_int(&a->replies, job, done);
}

/* The client never used the grant, so ATLEAST does not keep it. */
static void cancel(struct arbiter *a, const struct job *job, struct grant *g)
{
    bool granted = g && !g->lingering && bytes_equal(grant_id(g), job->op.id);
    if (granted)
        release(a, g, false, false);
    reply_int(&a->replies, job, granted || central_cancel(&a->central, &job->op));
}

static void list_holders(struct arbiter *a, const struct job *job, const struct grant *g)
{
    struct buffer *out = replies_compose(&a->replies);
    bool held = g && !g->lingering;
    resp_put_array(out, held);
    if (held) {
        struct terms terms = grant_terms(g, host_of(a)->now);
        resp_put_map(out, job->op.version, 5);
        resp_put_int_field(out, "token", (int64_t)terms.token);
        resp_put_int_field(out, "ttl_ms", terms.ttl_ms);
        resp_put_int_field(out, "left_ms", span_to_ms(terms.left));
        resp_put_string_field(out, "value", terms.value);
        resp_put_string_field(out, "owner", terms.owner);
    }
    replies_hold(&a->replies, job);
}

static bool carry_out(struct arbiter *a, const struct job *job)
{
    if (!is_serving(a) || (job->op.follows && a->backlog_count > 0))
        return false;
    struct grant *g = find_grant(a, job->op.name);
    struct grant *own = g && !g->lingering && g->token == job->op.token ? g : NULL;
    switch (job->op.kind) {
    case OP_LOCK:
        return lock(a, job, g);
    case OP_RENEW:
        if (own)
            return renew(a, job, own);
        reply_error(&a->replies, job, "LOST that grant has ended");
        break;
    case OP_UNLOCK:
        unlock(a, job, own);
        break;
    case OP_CHECK:
        reply_int(&a->replies, job, own != NULL);
        break;
    case OP_HOLDERS:
        list_holders(a, job, g);
        break;
    default:
        cancel(a, job, g);
    }
    return true;
}

/* Takes a job that it owns. */
static void hold_back(struct arbiter *a, struct job *job)
{
    if (a->backlog_count == 0)
        a->backlog_serial = a->ledger->views->consensus->decree.serial;
    a->backlog = mem_grow(a->backlog, a->backlog_count, &a->backlog_capacity, sizeof *a->backlog);
    a->backlog[a->backlog_count++] = job;
}

static void retry_backlog(struct arbiter *a)
{
    size_t count = a->backlog_count;
    a->backlog_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct job *job = a->backlog[i];
        if (carry_out(a, job))
            free(job);
        else
            hold_back(a, job);
    }
}

/* Waiters from the last view go first, or a try that arrived just before one would pass it. */
static void favour_returning(struct arbiter *a)
{
    const struct queues *queues = &a->ledger->book.queues;
    struct job **others = mem_resize(NULL, a->backlog_count, sizeof *others);
    size_t favoured = 0, other_count = 0;
    for (size_t i = 0; i < a->backlog_count; i++) {
        struct job *job = a->backlog[i];
        if (job->op.kind == OP_LOCK && (job->repeated || !job->op.follows) &&
            queues_find_place(queues, queues_find(queues, job->op.name), job->op.id))
            a->backlog[favoured++] = job;
        else
            others[other_count++] = job;
    }
    for (size_t i = 0; i < other_count; i++)
        a->backlog[favoured + i] = others[i];
    free(others);
}

/* Drops the request of that number from the backlog, or with NULL all from that node. */
static void drop_backlog(struct arbiter *a, int origin, const uint64_t *number)
{
    size_t kept = 0;
    for (size_t i = 0; i < a->backlog_count; i++) {
        struct job *job = a->backlog[i];
        if (job->origin != origin || (number && job->number != *number)) {
            a->backlog[kept++] = job;
            continue;
        }
        if (is_serving(a)) {
            replies_compose(&a->replies);
            replies_hold(&a->replies, job);
        }
        free(job);
    }
    a->backlog_count = kept;
}

void arbiter_on_link_down(struct arbiter *a, int slot)
{
    drop_backlog(a, slot, NULL);
    if (is_serving(a))
        central_on_link_down(&a->central, slot);
}

void arbiter_on_request(struct arbiter *a, int from, struct reader *in)
{
    const struct views *views = a->ledger->views;
    if (take_number(in) != views->view.epoch || !views_coordinating(views))
        return;
    struct job job = {.origin = from, .link_serial = views->links->to[from].serial};
    job.number = take_number(in);
    job.repeated = take_flag(in);
    job.arrived.ns = host_of(a)->now.ns - (int64_t)take_at_most(in, INT64_MAX / 2);
    job.encoded = in->rest;
    op_take(in, &job.op);
    if (in->failed)
        return;

    if (job.op.kind == OP_ABANDON) {
        drop_backlog(a, from, &job.op.token);
        if (is_serving(a))
            central_abandon(&a->central, &job);
    } else if (!carry_out(a, &job)) {
        hold_back(a, job_keep(&job));
    }
}

void arbiter_turn(struct arbiter *a, bool closing)
{
    if (!ledger_serving(a->ledger))
        return;
    bool starting = !a->started;
    a->started = true;
    if (starting) {
        central_start(&a->central);
        favour_returning(a);
    }
    if (starting || a->backlog_serial != a->ledger->views->consensus->decree.serial)
        retry_backlog(a);

    struct timer *due;
    struct timers *leases = &a->ledger->book.table.timers;
    for (int i = 0; i < EXPIRIES_PER_TURN && (due = timers_due(leases, host_of(a)->now)); i++)
        release(a, CONTAINER_OF(due, struct grant, timer), false, true);
    central_turn(&a->central);
    allowance_turn(&a->allowance, closing);
}

struct mono_time arbiter_deadline(const struct arbiter *a)
{
    if (!ledger_serving(a->ledger))
        return MONO_NEVER;
    if (!a->started)
        return host_of(a)->now;
    return mono_min(timers_next(&a->ledger->book.table.timers), central_deadline(&a->central));
}
