/* One link to each other node, and the failure detector: a link is up only while its peer is heard.
 *
 * Of two nodes, the one with the lesser name dials. The other's dial only exchanges hellos: it
 * tells a restarted node's peers to call now, and lets both ends see settings that disagree. But a
 * voter always dials an invited node, so only what answers at the invited address can join. */
#pragma once

#include "cluster/store.h"
#include "cluster/strangers.h"
#include "wire/peer.h"

struct link {
    struct channel *channel; /* NULL while the link is down. */
    struct channel *dial;    /* Our call, until it is answered. */
    uint64_t serial;         /* Counts the times that the link came up. */
    uint64_t incarnation, directory_id;
    unsigned protocol; /* The newest that both ends speak. */
    int64_t weight;
    struct span failure_timeout; /* The peer's. */
    struct mono_time up_since, last_heard;
    struct mono_time dial_at; /* When to dial, or to give up on `dial`. */
    unsigned strikes;         /* How often the link has broken soon after it came up. */
    struct problem problem;
};

struct links {
    struct host *host;
    struct store *store;
    struct roster *roster; /* The store's. */
    struct link to[NODES_MAX];
    node_set up;
    node_set fell, rose; /* Since the node last took note. A link may be in both. */
    bool open;           /* No link is made until the roster is on disk. */
    struct buffer body;  /* Of the message being written. */
    struct strangers strangers;
    struct mono_time found_at; /* A node that is its own only founder waits until then. */
    struct decree news; /* With a later roster, from a hello or from the founders' meeting. */
    bool has_news;
    bool removed; /* This process has seen the roster drop this node. */
    bool excused; /* It is not listed, and a voter has that roster on disk. */
};

void links_init(struct links *l, struct host *host, struct store *store);
void links_free(struct links *l);

/* A node that should be dialled now, or NO_NODE. Answer with links_dial(). */
int links_to_dial(const struct links *l);
void links_dial(struct links *l, int slot, struct channel *channel);

/* Handles the first message on a channel. Returns the peer, or NO_NODE if it closed the channel.
 * This is also where the cluster forms, and where a node hears of changes that it missed. */
int links_on_hello(struct links *l, struct channel *channel, struct message *message);
/* One end would not have the other. If the channel is a dial, that is a problem to report. */
void links_on_refused(struct links *l, struct channel *channel, const char *why);
void links_on_closed(struct links *l, const struct channel *channel);
void links_drop(struct links *l, int slot, const char *why);

/* Rebases the store on `decree`, and closes the links that do not fit its roster. */
void links_adopt(struct links *l, const struct decree *decree);

/* Says what this node is to the cluster. */
void links_log_roster(const struct links *l);

/* Drops the links that have been silent too long. */
void links_turn(struct links *l);
struct mono_time links_deadline(const struct links *l);

/* How often to send heartbeats, so that no peer takes this node for silent. */
struct span links_beat(const struct links *l);

/* Fill the buffer that links_compose() returns, then send it. Links that are down are skipped. */
static inline struct buffer *links_compose(struct links *l)
{
    l->body.size = 0;
    return &l->body;
}

void links_send(struct links *l, node_set to, enum message_kind kind);

static inline int links_self(const struct links *l)
{
    return l->roster->self;
}

static inline node_set links_peers(const struct links *l)
{
    return l->roster->nodes & ~set_of(links_self(l));
}

/* This node, and those that it has a link to. */
static inline node_set links_reach(const struct links *l)
{
    return l->up | set_of(links_self(l));
}

static inline const char *links_name(const struct links *l, int slot)
{
    return slot == NO_NODE ? "" : l->roster->names[slot];
}

/* Ties go to the greater name. */
bool links_heavier(const struct links *l, int a, int b);
int links_heaviest(const struct links *l, node_set nodes);

/* The members of `view` that are within reach, in the incarnation that it lists. */
node_set links_present(const struct links *l, const struct view *view);
