/* Keeps every member's book in step with the coordinator's, in memory.
 *
 * The coordinator acts on a record only when all members have acknowledged it, and a member
 * acknowledges only for its present view. So once any member has moved on, the old view can confirm
 * nothing, and a coordinator that was cut off is harmless without any clock. */
#pragma once

#include "cluster/views.h"
#include "ledger/book.h"

/* What a node tells the coordinator of a new view. */
struct report {
    uint64_t vouched; /* The last view in which it acknowledged records as a member. */
    bool whole;
    struct position at;
};

enum feed_state { FEED_NONE, FEED_REPORTED, FEED_COPYING, FEED_FOLLOWING };

/* What this node is sending to another. */
struct feed {
    enum feed_state state;
    struct report report;
    struct cursor cursor;   /* While COPYING. */
    uint64_t acknowledged;  /* An offset. */
    struct mono_time owing; /* Since when it has owed an answer. */
};

enum ledger_phase {
    LEDGER_FOLLOWING, /* Every node but the coordinator. */
    LEDGER_GATHERING, /* Waiting for the members' reports. */
    LEDGER_PULLING,   /* Fetching the newest book. */
    LEDGER_SPREADING, /* Bringing the members up to it. */
    LEDGER_ACTIVE,
};

struct ledger {
    struct views *views;
    struct links *links;
    struct book book;
    uint64_t vouched;

    enum ledger_phase phase;
    int source; /* The node whose records this one takes, or NO_NODE. */
    struct feed feeds[NODES_MAX];
    node_set fed;             /* COPYING or FOLLOWING. */
    node_set synced;          /* Have acknowledged a whole book in this view. */
    uint64_t sent, confirmed; /* Offsets. */
    struct mono_time send_at; /* For records that nobody is waiting on. */
    bool ack_due;
};

void ledger_init(struct ledger *l, struct views *views);
void ledger_free(struct ledger *l);

/* Stops acknowledging for earlier views, and takes part in starting this one. */
void ledger_on_view(struct ledger *l);
void ledger_on_link_up(struct ledger *l, int slot);
void ledger_on_link_down(struct ledger *l, int slot);
void ledger_on_message(struct ledger *l, int from, struct message *m);

/* Feeds nodes that are joining, and drops those that are late. */
void ledger_on_beat(struct ledger *l);
/* Sends this turn's records, or its acknowledgement, in one message to each node. */
void ledger_flush(struct ledger *l);

static inline struct mono_time ledger_deadline(const struct ledger *l)
{
    return l->send_at;
}

/* Whether this node may write records. */
static inline bool ledger_serving(const struct ledger *l)
{
    return l->phase == LEDGER_ACTIVE && !views_broken(l->views);
}

/* The nodes outside the view that could join it without a copy. */
static inline node_set ledger_prepared(const struct ledger *l)
{
    return l->synced & ~l->views->view.members;
}

/* What the book says now may be told to a client once `confirmed` reaches the result. */
uint64_t ledger_barrier(struct ledger *l);

/* Between ledger.c and start.c. */
struct buffer *ledger_compose(struct ledger *l);
void ledger_supply(struct ledger *l, int to);
void ledger_report(struct ledger *l);
void ledger_on_report(struct ledger *l, int from, struct message *m);
void ledger_continue_start(struct ledger *l);
