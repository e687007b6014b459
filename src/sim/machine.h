/* A computer that runs the real node: the simulator's counterpart of the daemon. */
#pragma once

#include "node/node.h"
#include "sim/network.h"

struct disk {
    struct buffer image; /* Empty for a new data directory. */
    struct bytes writing;
    struct alarm alarm;
    struct span lag; /* Added to each write. */
    bool failing;
};

struct machine {
    struct site site;
    struct world *world;
    struct settings settings; /* For its next start. */
    struct node *node;        /* NULL while it is down. */
    bool retired;             /* It is no part of the cluster, and is not to be started. */
    struct disk disk;
    struct alarm turn;
    int restless_turns;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name cannot stand in parentheses. */
#define MACHINE_EACH(m, w) \
    for (struct machine * m, **m##_at = (w)->machines; (m = *m##_at) != NULL; m##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* It is down at first. */
struct machine *machine_add(struct world *w, const char *name);
void machine_free(struct machine *m);
/* Makes all the machines so far the founders of one cluster. */
void machines_found(struct world *w);
struct address machine_address(const struct machine *m);
/* The one at the address that the node has for this slot. NULL if that address is made up. */
struct machine *machine_dialled(struct world *w, const struct node *n, int slot);
/* NULL if there is none. */
struct machine *machine_named(struct world *w, const char *name);

/* Each of these does nothing to a machine that is not in the state for it. */
void machine_start(struct machine *m);
void machine_stop(struct machine *m);
/* The process is killed, and its peers see its connections close. */
void machine_crash(struct machine *m);
/* Nobody is told, and its clock starts afresh. */
void machine_power_off(struct machine *m);
void machine_set_paused(struct machine *m, bool paused);
/* It gives up on its link to the other, ahead of the failure timeout. */
void machine_suspect(struct machine *m, const struct machine *suspect);

/* Gives the node a turn soon. Call this after changing it from outside. */
void machine_wake(struct machine *m);
/* For the network. Returns false if no node is there to take the connection. */
bool machine_accept(struct machine *m, struct end *e);

static inline struct mono_time machine_clock(const struct machine *m)
{
    return site_clock(&m->site, m->world->now);
}

/* The running node that coordinates the latest view, or NULL. */
struct machine *machines_coordinator(struct world *w);
/* Any that is not retired. */
struct machine *machines_pick(struct world *w);
