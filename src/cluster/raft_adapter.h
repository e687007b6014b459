/* Runs libraft on our links, our store and our clock.
 *
 * While the store has anything unsaved, Raft is frozen: it sends nothing, and is given nothing.
 * The rest of the node goes on, so a slow disk delays only this node's vote.
 *
 * libraft's own changes of membership are faulty, and are not used. Each version of the roster has
 * a Raft of its own instead, with fixed voters, whose last act is to decide the next version. */
#pragma once

#include "cluster/decree.h"
#include "cluster/links.h"
#include "cluster/raft_guards.h"
#include "cluster/store.h"

struct raft_completion;

struct raft_adapter {
    struct links *links;
    struct store *store;
    struct decree applied; /* Raft's state machine. */

    struct raft raft;
    struct raft_io io;
    struct raft_fsm fsm;
    struct raft_guards guards;
    struct raft_apply request;
    bool requesting; /* `request` is in Raft's hands. */
    raft_io_tick_cb tick;
    raft_io_recv_cb receive;

    raft_time skipped_ms;          /* Raft's clock is this far ahead of ours. */
    struct mono_time voting_until; /* An election that is under way is left alone until then. */
    bool tick_due, campaign_due;
    struct buffer inbox, outbox;
    struct raft_completion *completions;
    size_t completion_count, completion_capacity;
};

void raft_adapter_start(struct raft_adapter *a, struct links *links, struct store *store);
void raft_adapter_stop(struct raft_adapter *a);

void raft_adapter_on_message(struct raft_adapter *a, int from, struct bytes body);

/* Gives Raft what has come due, until it needs the disk. Set `tick_due` once per heartbeat, and
 * `campaign_due` to stand for leader without waiting for Raft's timeout, if there is none. */
void raft_adapter_run(struct raft_adapter *a);

/* NO_NODE if none is known, or it is out of reach. */
int raft_adapter_leader(struct raft_adapter *a);

/* Appends a proposal, if this node leads and has no other in progress. */
bool raft_adapter_append(struct raft_adapter *a, const struct proposal *p);
