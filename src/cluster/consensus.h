/* Turns proposals into decrees, and spreads the news.
 *
 * A decree is committed, so anyone may pass it on. Each node sends a new one on every link before
 * anything else. Hence no message of a view arrives before the view does, and a node whose own Raft
 * is stuck on its disk still follows the cluster. */
#pragma once

#include "cluster/raft_adapter.h"

struct pending_proposal {
    struct proposal proposal;
    struct mono_time until; /* It is forgotten then, unless its proposer repeats it. */
};

struct own_proposal {
    struct buffer encoded; /* Empty for none. */
    struct mono_time repeat_at;
    unsigned repeats;
};

struct consensus {
    struct links *links;
    struct decree decree; /* The latest that this node knows of. */
    struct raft_adapter raft;
    bool started;
    bool running; /* Raft is, unless the roster leaves this node out. */
    struct pending_proposal pending[NODES_MAX][PROPOSAL_KINDS];
    struct mono_time pending_until;
    struct own_proposal own[PROPOSAL_KINDS];
};

void consensus_init(struct consensus *c, struct links *links);
/* Once the cluster has formed. */
void consensus_start(struct consensus *c);
void consensus_free(struct consensus *c);

/* Replaces this node's proposal of that kind, and repeats it until it is decided or withdrawn.
 * One that was replaced or withdrawn may still be decided. */
void consensus_propose(struct consensus *c, const struct proposal *p);
void consensus_withdraw(struct consensus *c, enum proposal_kind kind);

/* Takes in the decree that the links have heard of, if any. */
void consensus_take_news(struct consensus *c);
void consensus_on_link_up(struct consensus *c, int slot);
void consensus_on_message(struct consensus *c, int from, struct message *m);
void consensus_on_beat(struct consensus *c);
void consensus_turn(struct consensus *c);
struct mono_time consensus_deadline(const struct consensus *c);
