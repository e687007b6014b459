/* Consensus: one decree for each serial, one leader for each term, and views that overlap. */
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/memory.h"
#include "sim/parts.h"

enum { ROSTERS_MAX = 256 };

/* Values by number, each of which must never change. 0 is unknown. */
struct register_file {
    uint64_t *values;
    size_t count, capacity;
};

struct agreement {
    uint64_t cluster_id;
    struct register_file decrees, leaders;
    struct buffer scratch;
    struct {
        uint64_t known, applied;
    } serials[SITES_MAX];
};

static bool agrees(struct register_file *r, uint64_t number, uint64_t value)
{
    while (r->count <= number) {
        r->values = mem_grow(r->values, r->count, &r->capacity, sizeof *r->values);
        r->values[r->count++] = 0;
    }
    if (!r->values[number])
        r->values[number] = value;
    return r->values[number] == value;
}

static void check_decree(struct world *w, struct agreement *a, const struct machine *m,
                         const struct decree *d, uint64_t *checked)
{
    if (d->serial == *checked)
        return;
    *checked = d->serial;
    a->scratch.size = 0;
    decree_put(&a->scratch, d);
    if (!agrees(&a->decrees, d->serial, XXH64(a->scratch.data, a->scratch.size, 0)))
        world_fail(w, "agreement: node %s has another decree %" PRIu64 " than the others",
                   m->site.name, d->serial);
}

static void on_turn(struct world *w, void *self, struct machine *m)
{
    struct agreement *a = self;
    struct consensus *c = &m->node->consensus;
    if (!c->running)
        return;
    if (!a->cluster_id)
        a->cluster_id = m->node->store.roster.cluster_id;
    if (a->cluster_id != m->node->store.roster.cluster_id)
        world_fail(w, "agreement: node %s has formed a cluster of another id", m->site.name);
    check_decree(w, a, m, &c->decree, &a->serials[m->site.index].known);
    check_decree(w, a, m, &c->raft.applied, &a->serials[m->site.index].applied);
    struct raft *raft = &c->raft.raft;
    /* Each roster has a Raft of its own. */
    uint64_t term = raft->current_term * ROSTERS_MAX + c->decree.roster.version;
    BATON_ASSERT(c->decree.roster.version < ROSTERS_MAX);
    if (raft->state == RAFT_LEADER && !agrees(&a->leaders, term, (uint64_t)m->site.index + 1))
        world_fail(w, "agreement: node %s is a second leader in Raft's term %llu", m->site.name,
                   raft->current_term);
}

static void free_agreement(void *self)
{
    struct agreement *a = self;
    free(a->decrees.values);
    free(a->leaders.values);
    buffer_free(&a->scratch);
}

const struct part CHECK_AGREEMENT = {
    .size = sizeof(struct agreement), .on_turn = on_turn, .free = free_agreement};
