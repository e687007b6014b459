#include "cluster/raft_guards.h"

#include "base/check.h"
#include "cluster/raft_codec.h"

static bool same_servers(const struct raft_configuration *a, const struct raft_configuration *b)
{
    for (unsigned i = 0; i < a->n && i < b->n; i++)
        if (a->servers[i].id != b->servers[i].id || a->servers[i].role != b->servers[i].role)
            return false;
    return a->n == b->n;
}

bool raft_guard_admits(const struct raft *raft, const struct raft_message *m)
{
    raft_term led = raft->state == RAFT_LEADER ? raft->current_term : 0;
    if (m->type == RAFT_IO_APPEND_ENTRIES)
        return m->append_entries.term != led;
    return m->type != RAFT_IO_INSTALL_SNAPSHOT ||
           (m->install_snapshot.term != led &&
            same_servers(&m->install_snapshot.conf, &raft->configuration));
}

/* A follower would commit, and acknowledge, all of its log: also a stale end that the leader's
 * message did not reach and has yet to replace. */
void raft_guard_incoming(struct raft_guards *g, struct raft_message *m)
{
    if (m->type == RAFT_IO_INSTALL_SNAPSHOT)
        g->matched = m->install_snapshot.last_index;
    if (m->type != RAFT_IO_APPEND_ENTRIES)
        return;
    struct raft_append_entries *append = &m->append_entries;
    g->matched = append->prev_log_index + append->n_entries;
    if (append->leader_commit > g->matched)
        append->leader_commit = g->matched;
}

void raft_guard_outgoing(const struct raft_guards *g, const struct raft *raft,
                         struct raft_message *m)
{
    struct raft_append_entries_result *result = &m->append_entries_result;
    if (m->type == RAFT_IO_APPEND_ENTRIES_RESULT && !result->rejected &&
        result->last_log_index > g->matched)
        result->last_log_index = g->matched;

    /* A refused pre-vote would echo the candidate's term, so the node with the best log might
     * never learn that its term is too low to win. */
    if (m->type == RAFT_IO_REQUEST_VOTE_RESULT && !m->request_vote_result.vote_granted)
        m->request_vote_result.term = raft->current_term;
}

/* A leader would commit an entry of an older term by counting its replicas, although a later
 * leader may still replace it. libraft only ever counts for the last entry: make that one ours. */
void raft_guard_leadership(struct raft_guards *g, struct raft *raft)
{
    bool was_leading = g->leading;
    g->leading = raft_state(raft) == RAFT_LEADER;
    if (g->leading && !was_leading) {
        int status = raft_barrier(raft, &g->barrier, NULL);
        BATON_ASSERT(status == 0);
    }
}

/* A batch is freed once the log has none of its entries, by each message that still held some:
 * twice, if a snapshot overtakes two messages. So no two entries may share one. */
void raft_guard_loaded(struct raft_entry *entries, size_t count)
{
    void *shared = count > 0 ? entries[0].batch : NULL;
    for (size_t i = 0; i < count; i++) {
        entries[i].buf = raft_buffer_copy(raft_buffer_bytes(&entries[i].buf));
        entries[i].batch = entries[i].buf.base;
    }
    raft_free(shared);
}
