#include "cluster/recovery.h"

void recovery_replay(const struct store *s, struct decree *decree)
{
    bool sound = store_snapshot_decree(s, decree);
    BATON_ASSERT(sound);
    for (struct reader in = {.rest = buffer_bytes(&s->entries)}; in.rest.size > 0;) {
        struct raft_entry entry = raft_entry_peek(&in);
        struct reader body = {.rest = raft_buffer_bytes(&entry.buf)};
        struct proposal p;
        proposal_take(&body, &p);
        if (entry.type == RAFT_COMMAND && !body.failed)
            decree_apply(decree, &p);
    }
}

bool recovery_apply(struct store *s, uint64_t new_cluster_id, uint64_t token_seen,
                    struct error *err)
{
    if (!s->base.roster.cluster_id)
        return error_set(err, "node %s has never been in a cluster; use a survivor that has",
                         s->name);
    int self = roster_admits(&s->base.roster, s->name, s->directory_id);
    if (!set_has(s->base.voters, self))
        return error_set(
            err, "node %s was removed, or had not yet joined; use a survivor that votes", s->name);
    struct decree last, next;
    recovery_replay(s, &last);
    uint64_t token = last.token_last > token_seen ? last.token_last : token_seen;
    if (token > TOKEN_MAX - 2 * RECOVERY_TOKENS_SKIPPED)
        return error_set(err, "there are too few tokens left below 2^53");

    /* As a founder it takes its address from its settings, so it may be on another machine now. */
    struct roster roster = {.cluster_id = new_cluster_id, .version = last.roster.version + 1};
    roster.nodes = roster.founders = set_of(self);
    memcpy(roster.names[self], s->name, sizeof s->name);
    roster.directory_ids[self] = s->directory_id;
    decree_init(&next, &roster);
    /* No process has incarnation 0, so this view is never active. */
    next.view = (struct view){last.view.epoch + 1, self, set_of(self), {0}};
    next.ceiling_s = CEILING_MAX_S;
    next.token_base = next.token_last = token + RECOVERY_TOKENS_SKIPPED;
    store_rebase(s, &next);
    return true;
}
