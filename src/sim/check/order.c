/* Waiters are served in order, across failovers too.
 *
 * A request is ahead of another if every member had its place before the other was sent. It stays
 * ahead for as long as its client stays connected, and its node stays in every view. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "sim/parts.h"

struct precedence {
    const struct call *ahead;
    const struct claim *behind;
    uint64_t epoch;
};

struct order {
    struct precedence *pairs;
    size_t count, capacity;
    uint64_t left_out[SITES_MAX]; /* The latest view that each machine was not in. */
    uint64_t epoch;
};

static bool has_place(const struct node *n, const struct claim *claim)
{
    const struct queues *queues = &n->ledger.book.queues;
    const struct queue *queue = queues_find(queues, bytes_of(claim->story->name));
    return queues_find_place(queues, queue, bytes_of(claim->id)) != NULL;
}

static bool is_queued_everywhere(struct world *w, const struct call *call, const struct view *view)
{
    int count = 0;
    MACHINE_EACH (m, w)
        count += m->node && m->node->views.member && m->node->views.view.epoch == view->epoch &&
                 has_place(m->node, call->claim);
    const struct node *home = call->machine->node;
    return count == set_size(view->members) && home && home->views.member &&
           home->views.view.epoch == view->epoch;
}

static void note_those_ahead(struct world *w, struct order *o, const struct claim *claim)
{
    const struct machine *coordinator = machines_coordinator(w);
    if (!coordinator || !ledger_serving(&coordinator->node->ledger))
        return;
    const struct view *view = &coordinator->node->views.view;
    LIST_EACH (u, &w->users, struct user, link) {
        const struct call *call = u->oldest;
        if (!call || call->verb != VERB_LOCK || call->claim->story != claim->story ||
            call->claim->copies > 1 || call->claim->terms.weight < claim->terms.weight ||
            !is_queued_everywhere(w, call, view))
            continue;
        o->pairs = mem_grow(o->pairs, o->count, &o->capacity, sizeof *o->pairs);
        o->pairs[o->count++] = (struct precedence){call, claim, view->epoch};
    }
}

static void check_pair(struct world *w, const struct order *o, const struct precedence *p)
{
    const struct call *ahead = p->ahead, *behind = p->behind->last;
    const struct tenure *first = ahead->tenure;
    bool undisturbed = o->left_out[ahead->machine->site.index] < p->epoch;
    /* Its first grant may have run out before its reply got through a failover. */
    bool punctual = o->epoch == p->epoch || mono_since(ahead->answered, p->behind->first->sent).ns <
                                                span_ms(ahead->claim->terms.ttl_ms).ns * 99 / 100;
    if (!undisturbed || !punctual || !behind->tenure || !claims_conflict(ahead->claim, p->behind))
        return;
    if (behind->tenure->token < first->token && first->token > ahead->forgotten &&
        p->behind->floor > ahead->forgotten)
        world_fail(w, "order: %s got %s (token %" PRIu64 ") before %s, which was waiting first",
                   p->behind->user->site.name, p->behind->story->shown.text, behind->tenure->token,
                   ahead->user->site.name);
}

static void on_call(struct world *w, void *self, struct call *call)
{
    struct order *o = self;
    if (call->verb != VERB_LOCK || !mutex_find(w->settings.mutex)->keeps_order)
        return;
    if (call->outcome == OUTCOME_PENDING) {
        if (call->claim->copies == 1)
            note_those_ahead(w, o, call->claim);
        return;
    }
    size_t kept = 0;
    for (size_t i = 0; i < o->count; i++) {
        if (o->pairs[i].ahead != call)
            o->pairs[kept++] = o->pairs[i];
        else if (call->outcome == OUTCOME_YES)
            check_pair(w, o, &o->pairs[i]);
    }
    o->count = kept;
}

static void on_turn(struct world *w, void *self, struct machine *m)
{
    struct order *o = self;
    const struct view *view = &m->node->views.view;
    if (view->epoch <= o->epoch || !views_coordinating(&m->node->views))
        return;
    o->epoch = view->epoch;
    MACHINE_EACH (other, w)
        if (!other->node ||
            !view_lists(view, links_self(&other->node->links), other->node->host.incarnation))
            o->left_out[other->site.index] = view->epoch;
}

static void free_order(void *self)
{
    free(((struct order *)self)->pairs);
}

const struct part CHECK_ORDER = {
    .size = sizeof(struct order), .on_turn = on_turn, .on_call = on_call, .free = free_order};
