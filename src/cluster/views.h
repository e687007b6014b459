/* Decides when the view should change, and proposes the next one.
 *
 * The coordinator drops members and admits nodes. When it is lost, lacks a majority or gives way,
 * the winner of an election proposes instead, once a majority agrees that the post is vacant. */
#pragma once

#include "cluster/consensus.h"
#include "cluster/election/election.h"

/* What a node says of itself in its heartbeat. It is sent at once when it changes. */
struct stance {
    uint64_t epoch;
    node_set hears;  /* Links that are sound in this view, or have proved steady. */
    node_set broken; /* Links that the view needs, and that have failed since it began. */
    bool willing;    /* To coordinate. */
    bool vacant;     /* It sees no coordinator that is willing. */
    bool stopping;
    bool serving; /* It coordinates, and its view is active. */
};

struct views {
    struct links *links;
    struct consensus *consensus;
    bool meshed; /* A view needs every link between its members, not only the coordinator's. */
    struct view view;
    bool member; /* The view lists this node's present incarnation. */
    struct stance stances[NODES_MAX];
    struct stance sent;
    struct election election;
    struct mono_time member_since[NODES_MAX];
    struct mono_time patient_until; /* A new node waits until then for the others to start. */
    struct mono_time yield_until, yield_after;
};

void views_init(struct views *v, struct links *links, struct consensus *consensus, bool meshed);
/* When links may first be made. */
void views_start(struct views *v);
/* Moves to the view of the latest decree. */
void views_install(struct views *v);

void views_on_link_down(struct views *v, int slot);
void views_on_link_up(struct views *v, int slot);
void views_on_message(struct views *v, int from, struct message *m);

/* `serving` is for the stance. `prepared` are the nodes outside the view that have the table. */
void views_turn(struct views *v, bool beat, bool serving, node_set prepared);

/* The nodes outside the view whose links have been steady for long enough to be let in. */
node_set views_welcome(const struct views *v);
/* The nodes within reach that are not about to stop. */
node_set views_staying(const struct views *v);
/* Whether the coordinator is within reach, and says that the view is active. */
bool views_served(const struct views *v);

static inline struct stance *views_own(struct views *v)
{
    return &v->stances[links_self(v->links)];
}

static inline node_set views_broken(const struct views *v)
{
    return v->stances[links_self(v->links)].broken;
}

static inline bool views_coordinating(const struct views *v)
{
    return v->member && v->view.coordinator == links_self(v->links);
}

static inline bool views_is_majority(const struct views *v, node_set nodes)
{
    return set_is_majority(nodes, v->consensus->decree.voters);
}
