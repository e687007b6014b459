#include "lock/watchers.h"

#include <stdlib.h>

#include "lock/reports.h"

void watchers_init(struct watchers *w, struct book *book, struct replies *replies)
{
    *w = (struct watchers){.book = book, .replies = replies};
    queues_init(&w->queues, &book->hasher);
}

static void forget(struct watchers *w, struct place *p)
{
    timers_cancel(&w->timers, &p->timer);
    free(p->job);
    queues_remove(&w->queues, p);
}

void watchers_clear(struct watchers *w)
{
    while (w->timers.count > 0)
        forget(w, CONTAINER_OF(w->timers.heap[w->timers.count], struct place, timer));
    timers_free(&w->timers);
    queues_clear(&w->queues);
}

static void answer(struct watchers *w, const struct job *job)
{
    report_holders(replies_compose(w->replies), job->op.version, w->book, job->op.name);
    replies_hold(w->replies, job);
}

void watchers_request(struct watchers *w, const struct job *job)
{
    if (job->op.wait.ns == 0 || report_newest_token(w->book, job->op.name) != job->op.token) {
        answer(w, job);
        return;
    }
    struct place *p = queues_append(&w->queues, job->op.name, job->op.id, (struct standing){0});
    p->job = job_keep(job);
    timers_set(&w->timers, &p->timer, job_deadline(job));
}

/* They are answered when the turn ends, so a hand-over is one change and not two. */
void watchers_on_change(struct watchers *w, struct bytes name)
{
    struct queue *queue = queues_find(&w->queues, name);
    if (queue)
        LIST_EACH (p, &queue->places, struct place, link)
            timers_set(&w->timers, &p->timer, w->book->host->now);
}

void watchers_abandon(struct watchers *w, const struct job *notice)
{
    const struct op *op = &notice->op;
    struct place *p = queues_find_place(&w->queues, queues_find(&w->queues, op->name), op->id);
    if (p && job_is_about(notice, p->job))
        timers_set(&w->timers, &p->timer, w->book->host->now);
}

/* Their replies will go nowhere. */
void watchers_on_link_down(struct watchers *w, int slot)
{
    LIST_EACH (q, &w->queues.all, struct queue, link)
        LIST_EACH (p, &q->places, struct place, link)
            if (p->job->origin == slot)
                timers_set(&w->timers, &p->timer, w->book->host->now);
}

void watchers_turn(struct watchers *w)
{
    for (struct timer *due; (due = timers_due(&w->timers, w->book->host->now));) {
        struct place *p = CONTAINER_OF(due, struct place, timer);
        answer(w, p->job);
        forget(w, p);
    }
}
