#include "lock/arbiter.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "lock/deadlock.h"
#include "lock/reports.h"

/* So that a million leases that end together do not hold up the next grant. */
enum { EXPIRIES_PER_TURN = 2000 };

/* A search for deadlocks visits every waiter, so the more there are, the longer it rests. */
enum { DETECT_REST_LEAST_US = 1000, DETECT_REST_PER_WAITER_US = 4, DETECT_REST_MOST_US = 60000 };

void arbiter_init(struct arbiter *a, struct ledger *ledger, reply_handler *deliver, void *context)
{
    *a = (struct arbiter){.ledger = ledger};
    a->replies = (struct replies){.ledger = ledger, .deliver = deliver, .context = context};
    a->waiting = (struct waiting){.book = &ledger->book,
                                  .allowance = &a->allowance,
                                  .replies = &a->replies,
                                  .algorithm = mutex_find(ledger->book.host->settings.mutex)};
    watchers_init(&a->watchers, &ledger->book, &a->replies);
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
    waiting_stop(&a->waiting);
    watchers_clear(&a->watchers);
    replies_discard(&a->replies);
    allowance_start(&a->allowance, a->ledger->views->consensus, &a->ledger->book);
}

void arbiter_free(struct arbiter *a)
{
    arbiter_on_view(a);
    replies_free(&a->replies);
    free(a->backlog);
    past_deadlocks_free(&a->deadlocks);
}

/* ATLEAST does not keep a grant that was revoked, or that its client never learnt of. */
static void release(struct arbiter *a, struct grant *g, bool unlocked, bool used)
{
    struct book *book = &a->ledger->book;
    struct queue *queue = queues_find(&book->queues, grant_name(g));
    bool keep = used && g->state == GRANT_HELD && !host_reached(host_of(a), g->keep_until);
    a->expiry_count += used && !unlocked && g->state != GRANT_LINGERING;
    book_release(book, g, unlocked, keep);
    waiting_advance(&a->waiting, queue);
}

/* The grants that an op concerns. */
struct subject {
    struct grant *any; /* Of its name. */
    struct grant *own; /* With its id or its token. Never a lingering one. */
};

/* Ends any lease that it comes across and that is over, ahead of the timer. */
static struct subject find_subject(struct arbiter *a, const struct op *op)
{
    const struct table *table = &a->ledger->book.table;
    for (;;) {
        struct subject s = {.any = table_find(table, op->name)};
        s.own = op->id.size > 0 ? table_find_id(table, s.any, op->id)
                                : table_find_token(table, s.any, op->token);
        if (s.own && s.own->state == GRANT_LINGERING)
            s.own = NULL;
        struct grant *nearest = s.own ? s.own : s.any;
        if (!nearest || !host_reached(host_of(a), nearest->timer.at))
            return s;
        release(a, nearest, false, true);
    }
}

/* Each of these returns false to be held back until the decree changes. */

static bool renew(struct arbiter *a, const struct job *job, struct grant *own)
{
    if (!own || own->state == GRANT_REVOKED) {
        reply_error(&a->replies, job,
                    own ? "LOST that grant was revoked or preempted" : "LOST that grant has ended");
        return true;
    }
    unsigned ttl_ms = job->op.ttl_ms ? job->op.ttl_ms : own->ttl_ms;
    if (!allowance_permits(&a->allowance, ttl_ms))
        return false;
    book_renew(&a->ledger->book, own, ttl_ms);
    reply_lease(&a->replies, job, own->token, ttl_ms);
    return true;
}

static bool lock(struct arbiter *a, const struct job *job, struct subject s)
{
    const struct table *table = &a->ledger->book.table;
    if (s.own && s.own->slots == job->op.slots)
        return renew(a, job, s.own);
    if (!allowance_permits(&a->allowance, job->op.ttl_ms))
        return false;
    bool full = table_count(table) >= GRANTS_MAX || table->bytes >= GRANT_BYTES_MAX;
    if (s.own)
        reply_error(&a->replies, job, "ERR that ID holds this lock in another mode; use a new ID");
    else if (full && (!s.any || job->op.slots != SLOTS_EXCLUSIVE))
        reply_error(&a->replies, job, "LIMIT 10000000 locks, or 2 GB of them, are held already");
    else
        waiting_request(&a->waiting, job, s.any);
    return true;
}

static void unlock(struct arbiter *a, const struct job *job, struct grant *own)
{
    bool done = own || (job->repeated && table_was_unlocked(&a->ledger->book.table, job->op.token));
    if (own)
        release(a, own, true, true);
    reply_int(&a->replies, job, done);
}

static void cancel(struct arbiter *a, const struct job *job, struct grant *own)
{
    if (own)
        release(a, own, false, false);
    reply_int(&a->replies, job, own || waiting_cancel(&a->waiting, &job->op));
}

/* A lingering grant has nobody to stop, so it ends at once. */
static void revoke(struct arbiter *a, const struct job *job, struct grant *g)
{
    struct book *book = &a->ledger->book;
    size_t count = grant_company(g);
    if (job->op.token != 0) {
        g = table_find_token(&book->table, g, job->op.token);
        count = g != NULL;
    }
    if (count > 0)
        host_log(host_of(a), "revoking %zu grant%s of '%s', as a client asked", count,
                 count == 1 ? "" : "s", text_show(job->op.name).text);
    for (size_t i = 0; i < count; i++) {
        struct grant *next = grant_next(g, g);
        if (g->state == GRANT_LINGERING)
            book_release(book, g, false, false);
        else if (g->state == GRANT_HELD)
            book_revoke(book, g);
        g = next;
    }
    reply_int(&a->replies, job, (int64_t)count);
    waiting_advance(&a->waiting, queues_find(&book->queues, job->op.name));
}

static void list_locks(struct arbiter *a, const struct job *job)
{
    report_locks(replies_compose(&a->replies), job->op.version, &a->ledger->book, job->op.name,
                 job->op.token);
    replies_hold(&a->replies, job);
}

static void list_waits(struct arbiter *a, const struct job *job)
{
    waits_put(replies_compose(&a->replies), &a->ledger->book, &a->deadlocks, a->waiting.grant_count,
              job->op.name);
    replies_hold(&a->replies, job);
}

static bool carry_out(struct arbiter *a, const struct job *job)
{
    if (!is_serving(a) || (job->op.follows && a->backlog_count > 0))
        return false;
    struct subject s = find_subject(a, &job->op);
    switch (job->op.kind) {
    case OP_LOCK:
        return lock(a, job, s);
    case OP_RENEW:
        return renew(a, job, s.own);
    case OP_UNLOCK:
        unlock(a, job, s.own);
        break;
    case OP_CHECK:
        reply_int(&a->replies, job, s.own != NULL);
        break;
    case OP_HOLDERS:
        watchers_request(&a->watchers, job);
        break;
    case OP_LOCKS:
        list_locks(a, job);
        break;
    case OP_WAITS:
        list_waits(a, job);
        break;
    case OP_CANCEL:
        cancel(a, job, s.own);
        break;
    case OP_REVOKE:
        revoke(a, job, s.any);
        break;
    default:
        waiting_on_notice(&a->waiting, job);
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
        if (is_serving(a))
            reply_abandoned(&a->replies, job);
        free(job);
    }
    a->backlog_count = kept;
}

void arbiter_on_link_down(struct arbiter *a, int slot)
{
    drop_backlog(a, slot, NULL);
    watchers_on_link_down(&a->watchers, slot);
    if (is_serving(a))
        waiting_on_link_down(&a->waiting, slot);
}

void arbiter_on_request(struct arbiter *a, int from, struct reader *in)
{
    const struct views *views = a->ledger->views;
    if (take_number(in) != views->view.epoch || !views_coordinating(views))
        return;
    struct job job = {.origin = from, .link_serial = views->links->to[from].serial};
    job.number = take_number(in);
    job.stamp = take_number(in);
    job.repeated = take_flag(in);
    job.arrived.ns = host_of(a)->now.ns - (int64_t)take_at_most(in, INT64_MAX / 2);
    job.encoded = in->rest;
    op_take(in, &job.op);
    if (in->failed)
        return;

    if (job.op.kind == OP_ABANDON) {
        drop_backlog(a, from, &job.op.token);
        watchers_abandon(&a->watchers, &job);
        if (is_serving(a))
            waiting_on_notice(&a->waiting, &job);
    } else if (!carry_out(a, &job)) {
        hold_back(a, job_keep(&job));
    }
}

static void refuse_victim(void *context, struct place *victim, const char *cycle)
{
    struct arbiter *a = context;
    struct buffer text = {0};
    host_log(host_of(a), "refused the youngest request of a deadlock: %s", cycle);
    past_deadlocks_add(&a->deadlocks, host_of(a)->now, cycle);
    if (a->on_victim)
        a->on_victim(a->observer, victim);
    buffer_printf(&text, "DEADLOCK %s", cycle);
    waiting_refuse(&a->waiting, victim, text.data);
    buffer_free(&text);
}

static void break_deadlocks(struct arbiter *a)
{
    struct book *book = &a->ledger->book;
    a->waiting.tangled = queues_waiters(&book->queues) > 0 && deadlock_find(book, refuse_victim, a);
    int64_t rest_us =
        DETECT_REST_LEAST_US + DETECT_REST_PER_WAITER_US * (int64_t)queues_waiters(&book->queues);
    if (rest_us > DETECT_REST_MOST_US)
        rest_us = DETECT_REST_MOST_US;
    a->detect_at =
        host_after(host_of(a), (struct span){a->waiting.tangled ? 0 : rest_us * NS_PER_US});
}

void arbiter_turn(struct arbiter *a, bool closing)
{
    if (!ledger_serving(a->ledger))
        return;
    bool starting = !a->started;
    a->started = true;
    if (starting) {
        waiting_start(&a->waiting);
        favour_returning(a);
    }
    if (starting || a->backlog_serial != a->ledger->views->consensus->decree.serial)
        retry_backlog(a);

    struct timer *due;
    struct timers *leases = &a->ledger->book.table.timers;
    for (int i = 0; i < EXPIRIES_PER_TURN && (due = timers_due(leases, host_of(a)->now)); i++)
        release(a, CONTAINER_OF(due, struct grant, timer), false, true);
    waiting_turn(&a->waiting);
    if (a->waiting.tangled && host_reached(host_of(a), a->detect_at))
        break_deadlocks(a);
    watchers_turn(&a->watchers);
    allowance_turn(&a->allowance, closing);
}

struct mono_time arbiter_deadline(const struct arbiter *a)
{
    if (!ledger_serving(a->ledger))
        return MONO_NEVER;
    if (!a->started)
        return host_of(a)->now;
    struct mono_time next =
        mono_min(timers_next(&a->ledger->book.table.timers), waiting_deadline(&a->waiting));
    next = mono_min(next, timers_next(&a->watchers.timers));
    return a->waiting.tangled ? mono_min(next, a->detect_at) : next;
}
