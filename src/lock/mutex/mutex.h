/* The interface of the mutual exclusion algorithms. Each decides, among the members of one view and
 * for one name at a time, which node is next. None knows of leases, Raft or failures: within a view
 * links are reliable and in order, and a new view starts every algorithm afresh. */
#pragma once

#include "base/timers.h"
#include "base/view.h"
#include "wire/peer.h"

struct contests;

/* One name, as one node sees it. It exists only while it has a request or some state. */
struct contest {
    struct contests *all;
    int self, coordinator;
    node_set members;
    uint64_t stamp; /* The Lamport time of this node's request, or 0 if it has none. */
    bool inside;    /* It has won, and has not yet released. */
    void *state;    /* The algorithm's own, zeroed at first. */
};

struct mutex_message {
    enum message_kind kind;
    uint64_t first, second;
};

struct mutex_algorithm {
    const char *name;
    bool keeps_order; /* It serves requests in the order of their stamps. */
    size_t state_size;
    void (*request)(struct contest *c);
    /* In these two, `stamp` is already that of this node's next request, and request() follows. */
    void (*cancel)(struct contest *c);
    void (*release)(struct contest *c);
    void (*on_message)(struct contest *c, int from, struct mutex_message m);
    void (*on_timer)(struct contest *c);
    bool (*is_idle)(const struct contest *c); /* The state may be forgotten. */
};

/* CENTRAL has no part at the requester's node: see central.h. */
extern const struct mutex_algorithm CENTRAL, RICART_AGRAWALA, TOKEN_RING, VOTING;

/* NULL if there is none of that name. */
const struct mutex_algorithm *mutex_find(const char *name);

/* For the algorithms. A node may send to itself. */
void contest_send(struct contest *c, node_set to, struct mutex_message m);
void contest_win(struct contest *c);
uint64_t contest_new_stamp(struct contest *c);
/* Calls on_timer() after a random time of up to `most`. */
void contest_back_off(struct contest *c, struct span most);

/* The order of requests: by Lamport time, and then by node. */
static inline bool stamp_before(uint64_t stamp, int slot, uint64_t other_stamp, int other_slot)
{
    return stamp != other_stamp ? stamp < other_stamp : slot < other_slot;
}
