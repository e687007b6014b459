/* The MEMBERS command: listing, adding and removing nodes. */
#pragma once

#include "cluster/membership.h"

struct node;
struct session;

/* The one change that a client of this node is waiting for. */
struct members_call {
    struct session *session; /* NULL for none. */
    struct change change;
    bool proposed;
    struct mono_time give_up;
};

/* `args` follow the command's word. A change holds back the session until it is answered. */
void members_run(struct session *s, const struct bytes *args, size_t count);

/* Whether this node was removed, and the others can do without it. Until one of them has that on
 * disk, a crash could leave them needing its vote. With `join` set, a new process waits to be
 * added. */
bool members_has_left(const struct node *n);

/* Carries that change forward, or else admits a node that has joined. */
void members_turn(struct node *n);
