/* Chooses who should propose the next view. Raft ratifies it, so two winners are harmless. */
#pragma once

#include "cluster/links.h"

enum election_phase {
    ELECTION_IDLE,
    ELECTION_RUNNING,
    ELECTION_WAITING, /* For another node to win, and to bring a view. */
    ELECTION_WON,
};

struct election {
    const struct election_algorithm *algorithm;
    struct links *links;

    /* The caller keeps these up to date. */
    uint64_t epoch;      /* Of the view to be replaced. */
    int rank[NODES_MAX]; /* The greatest should win. */
    node_set willing;    /* Within reach, and able to coordinate. */

    enum election_phase phase;
    struct mono_time until; /* When the phase gives up. */
    node_set awaited;       /* The nodes on which the phase depends. */
};

struct election_algorithm {
    const char *name;
    void (*start)(struct election *e);
    /* The message is of the present epoch, which has been taken from its body. */
    void (*on_message)(struct election *e, int from, struct message *m);
    /* Called while RUNNING, whenever the time or `willing` may have changed. */
    void (*review)(struct election *e);
};

extern const struct election_algorithm BULLY, RING;

/* NULL if there is none of that name. */
const struct election_algorithm *election_find(const char *name);

/* Starts an election if one is `wanted` and none is in progress, and ends phases that are over. */
void election_turn(struct election *e, bool wanted);
void election_on_message(struct election *e, int from, struct message *m);

/* For the algorithms. */
void election_enter(struct election *e, enum election_phase phase, node_set awaited);
struct buffer *election_compose(struct election *e);
