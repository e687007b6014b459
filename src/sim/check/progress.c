/* Once the faults stop, all nodes settle in one view under the heaviest, with the same table; each
 * of them can grant a lock; and nothing is left behind. The workloads await their own clients. */
#include "node/status.h"
#include "sim/parts.h"

enum { STEADY_TIMEOUTS = 2 };

struct progress {
    uint64_t epoch;
    struct mono_time steady_since;
    struct user *prober;
    int probed; /* How many machines have granted and freed a lock. */
};

static bool is_heavier(const struct machine *a, const struct machine *b)
{
    if (a->settings.weight != b->settings.weight)
        return a->settings.weight > b->settings.weight;
    return strcmp(a->site.name, b->site.name) > 0;
}

static const char *awaits_view(struct world *w, const struct machine *coordinator)
{
    if (!coordinator)
        return "there is no coordinator";
    MACHINE_EACH (m, w) {
        if (m->retired)
            continue;
        if (!m->node || m->node->views.view.epoch != coordinator->node->views.view.epoch ||
            status_state(m->node) != STATE_ACTIVE)
            return "some node is not in an active view";
        if (is_heavier(m, coordinator))
            return "the heaviest node does not coordinate";
        if (m->node->consensus.raft.applied.serial != coordinator->node->consensus.decree.serial)
            return "some node's Raft has not caught up";
    }
    return NULL;
}

static uint64_t sum_of_tokens(const struct book *book)
{
    uint64_t sum = 0;
    LIST_EACH (g, &book->table.grants, struct grant, link)
        sum += rng_next(&(struct rng){g->token});
    return sum;
}

static const char *awaits_tables(struct world *w, const struct book *book)
{
    if (queues_waiters(&book->queues) > 0)
        return "a place in a queue is left behind";
    if (table_longest_lease(&book->table) > 0)
        return "a lease has not ended";
    MACHINE_EACH (m, w) {
        if (m->retired)
            continue;
        if (!list_empty(&m->node->desk.requests))
            return "a request is left behind";
        if (list_empty(&book->table.grants) && !list_empty(&m->node->desk.contests.entries))
            return "a token, a vote or a deferred OK is left behind";
        const struct book *copy = &m->node->ledger.book;
        if (sum_of_tokens(copy) != sum_of_tokens(book) || queues_waiters(&copy->queues) > 0)
            return "the members' tables differ";
    }
    return NULL;
}

static void probe_next(struct progress *p)
{
    struct user *u = p->prober;
    struct world *w = u->world;
    user_hang_up(u);
    while (p->probed < w->machine_count && w->machines[p->probed]->retired)
        p->probed++;
    if (p->probed == w->machine_count)
        return;
    u->machine = w->machines[p->probed];
    user_send(u,
              (struct call){.verb = VERB_LOCK,
                            .claim = user_claim(u, "probe", (struct claim_terms){.ttl_ms = 1000})});
}

static void on_outcome(struct user *u, struct call *call)
{
    struct progress *p = u->context;
    if (call->outcome != OUTCOME_YES) {
        world_fail(u->world, "progress: %s fails on node %s, though the cluster has settled",
                   verb_name(call->verb), call->machine->site.name);
    } else if (call->verb == VERB_LOCK) {
        user_send(u,
                  (struct call){.verb = VERB_UNLOCK, .claim = call->claim, .tenure = call->tenure});
    } else {
        p->probed++;
        probe_next(p);
    }
}

static const char *awaits(struct world *w, void *self)
{
    struct progress *p = self;
    const struct machine *coordinator = machines_coordinator(w);
    const char *awaited = awaits_view(w, coordinator);
    if (awaited || coordinator->node->views.view.epoch != p->epoch) {
        p->epoch = awaited ? 0 : coordinator->node->views.view.epoch;
        p->steady_since = w->now;
    }
    if (awaited)
        return awaited;
    if (mono_since(w->now, p->steady_since).ns < STEADY_TIMEOUTS * w->settings.failure_timeout.ns)
        return "the view keeps changing";
    if (!p->prober) {
        if (coordinator->node->consensus.own[PROPOSE_LIMITS].encoded.size > 0)
            return "the coordinator's limits are not recorded";
        p->prober = user_add(w, "prober", NULL);
        p->prober->on_outcome = on_outcome;
        p->prober->context = p;
        probe_next(p);
    }
    if (p->probed < w->machine_count)
        return "a try for a free lock is not answered";
    return awaits_tables(w, &coordinator->node->ledger.book);
}

const struct part CHECK_PROGRESS = {.size = sizeof(struct progress), .awaits = awaits};
