/* Adding and removing nodes.
 *
 * A node that is added is only invited. It is given its vote once it is running and has copied the
 * ledger, so adding a machine that never comes up costs the cluster nothing.
 *
 * Each change is decided together with a view, as the successor of a view that is active. An active
 * view has ended all before it, so a view that might still grant is never more than one change old,
 * and shares a node with the new one. Two changes in a row could leave two disjoint views. */
#pragma once

#include "cluster/views.h"

struct change {
    bool add; /* Or else remove, for which only the name counts. */
    struct node_entry node;
    /* A removal spares a node that was added after this version of the roster. Otherwise a copy
     * that was held up could remove the replacement too. */
    uint64_t added_by;
};

/* Whether the roster is as the change wants it. */
bool membership_has(const struct roster *roster, const struct change *change);

/* Proposes the change, or says why it cannot be made. Call it only while views_served(), and again
 * for each view until membership_has() it. */
bool membership_propose(struct views *v, const struct change *change, struct error *err);

/* Proposes a vote for an invited node among `prepared`, or else withdraws any change. */
void membership_admit(struct views *v, node_set prepared);
