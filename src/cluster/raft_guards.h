/* Guards against faults in libraft 0.15, each of which breaks Raft's safety or progress.
 *
 * One more fault needs no guard: during a leadership transfer a node can vote twice in a term. We
 * never start a transfer, and our codec cannot carry one. */
#pragma once

#include <raft.h>

struct raft_guards {
    raft_index matched; /* How far the leader's last message vouches for our log. */
    bool leading;
    struct raft_barrier barrier;
};

/* Whether a true node could have sent this. libraft only asserts that, and Debian builds it without
 * assertions, so a message from a node that has lost its votes could corrupt its memory. */
bool raft_guard_admits(const struct raft *raft, const struct raft_message *m);

/* These assume that Raft answers each message before it is given the next. */
void raft_guard_incoming(struct raft_guards *g, struct raft_message *m);
void raft_guard_outgoing(const struct raft_guards *g, const struct raft *raft,
                         struct raft_message *m);
/* Call after every event that Raft is given. */
void raft_guard_leadership(struct raft_guards *g, struct raft *raft);
/* For the entries that Raft starts with, which come in one batch. */
void raft_guard_loaded(struct raft_entry *entries, size_t count);
