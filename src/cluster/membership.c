#include "cluster/membership.h"

#include <stdio.h>

bool membership_has(const struct roster *roster, const struct change *change)
{
    int slot = roster_find(roster, change->node.name);
    if (slot == NO_NODE)
        return !change->add;
    if (change->add)
        return address_equal(&roster->addresses[slot], &change->node.address);
    return roster->added[slot] > change->added_by;
}

/* A proposal that changes nothing yet. */
static void begin(const struct views *v, struct proposal *p)
{
    BATON_ASSERT(views_served(v) && v->view.epoch == v->consensus->decree.view.epoch);
    *p = (struct proposal){
        .kind = PROPOSE_ROSTER, .view = v->view, .roster = v->consensus->decree.roster};
    p->view.epoch++;
    p->roster.version++;
    /* Those who join later have no list of the founders. */
    NODE_SET_EACH (slot, p->roster.founders)
        if (!p->roster.addresses[slot].port)
            p->roster.addresses[slot] = v->links->roster->addresses[slot];
}

static bool is_wildcard(const struct address *a)
{
    return strcmp(a->host, "0.0.0.0") == 0 || strcmp(a->host, "::") == 0;
}

static bool check_address(const struct roster *r, const struct node_entry *node, struct error *err)
{
    if (is_wildcard(&node->address))
        return error_set(err, "%s is no address to call; give the one that the other nodes can use",
                         node->address.host);
    NODE_SET_EACH (slot, r->nodes) {
        const char *name = r->names[slot];
        if (address_equal(&r->addresses[slot], &node->address))
            return error_set(err, "node %s has that address; remove it first", name);
        if (is_wildcard(&r->addresses[slot]))
            return error_set(err,
                             "%s could not call node %s at %s; restart %s with --node %s=HOST:PORT",
                             node->name, name, r->addresses[slot].host, name, name);
    }
    return true;
}

static bool plan_add(struct proposal *p, const struct node_entry *node, struct error *err)
{
    int slot = roster_find(&p->roster, node->name);
    if (slot != NO_NODE)
        return error_set(err, "there is a node %s already, at %s; to move it, remove it first",
                         node->name, address_show(&p->roster.addresses[slot]).text);
    slot = roster_free_slot(&p->roster);
    if (slot == NO_NODE)
        return error_set(err, "a cluster has at most %d nodes; other hosts can be clients",
                         NODES_MAX);
    if (!check_address(&p->roster, node, err))
        return false;
    roster_set(&p->roster, slot, node);
    snprintf(p->reason, sizeof p->reason, "%s was added, and will vote once it has joined",
             node->name);
    return true;
}

static bool plan_remove(const struct views *v, struct proposal *p, const char *name,
                        struct error *err)
{
    int slot = roster_find(&p->roster, name);
    roster_remove(&p->roster, slot);
    p->view.members &= ~set_of(slot);
    node_set voters = roster_voters(&p->roster);
    if (!voters)
        return error_set(err, "%s is the only node that votes; add and start another first", name);
    if (!set_is_majority(p->view.members, voters))
        return error_set(err,
                         "without %s there would be no working majority; first start or remove %s",
                         name, roster_list(&p->roster, voters & ~p->view.members).text);
    if (p->view.coordinator == slot)
        p->view.coordinator = links_heaviest(v->links, p->view.members);
    snprintf(p->reason, sizeof p->reason, "%s was removed", name);
    return true;
}

bool membership_propose(struct views *v, const struct change *change, struct error *err)
{
    struct proposal p;
    begin(v, &p);
    if (change->add ? !plan_add(&p, &change->node, err)
                    : !plan_remove(v, &p, change->node.name, err))
        return false;
    consensus_propose(v->consensus, &p);
    return true;
}

/* A new voter raises the majority, so it must be of use at once. */
static int find_ready(const struct views *v, node_set prepared)
{
    NODE_SET_EACH (slot, prepared & views_staying(v) & ~v->consensus->decree.voters)
        if (set_covers(v->stances[slot].hears, v->view.members))
            return slot;
    return NO_NODE;
}

void membership_admit(struct views *v, node_set prepared)
{
    int slot = prepared && views_served(v) ? find_ready(v, prepared) : NO_NODE;
    if (slot == NO_NODE) {
        consensus_withdraw(v->consensus, PROPOSE_ROSTER);
        return;
    }
    struct proposal p;
    begin(v, &p);
    p.roster.directory_ids[slot] = v->links->to[slot].directory_id;
    p.view.members |= set_of(slot);
    p.view.incarnations[slot] = v->links->to[slot].incarnation;
    snprintf(p.reason, sizeof p.reason, "%s has joined, and votes from now on",
             links_name(v->links, slot));
    consensus_propose(v->consensus, &p);
}
