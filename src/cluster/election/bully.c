/* Garcia-Molina's Bully election: ask every heavier node, and win if none of them answers. */
#include "cluster/election/election.h"

static void send(struct election *e, node_set to, enum message_kind kind)
{
    election_compose(e);
    links_send(e->links, to, kind);
}

static node_set heavier(const struct election *e)
{
    node_set nodes = 0;
    NODE_SET_EACH (slot, links_peers(e->links))
        if (e->rank[slot] > e->rank[links_self(e->links)])
            nodes |= set_of(slot);
    return nodes;
}

static void start(struct election *e)
{
    election_enter(e, ELECTION_RUNNING, heavier(e));
    send(e, e->awaited, MSG_ELECTION);
}

static void review(struct election *e)
{
    /* There is no need to wait out a node that is known to be unable to answer. */
    if ((e->awaited & e->willing) && !host_reached(e->links->host, e->until))
        return;
    int self = links_self(e->links);
    election_enter(e, ELECTION_WON, set_of(self));
    if (set_has(e->willing, self))
        send(e, links_peers(e->links), MSG_COORDINATOR);
}

static void on_message(struct election *e, int from, struct message *m)
{
    bool willing = set_has(e->willing, links_self(e->links));
    if (m->kind == MSG_ELECTION && willing) {
        send(e, set_of(from), MSG_OK);
        if (e->phase == ELECTION_IDLE)
            start(e);
    } else if (m->kind == MSG_OK && e->phase == ELECTION_RUNNING) {
        election_enter(e, ELECTION_WAITING, e->awaited);
    } else if (m->kind == MSG_COORDINATOR && set_has(heavier(e), from)) {
        election_enter(e, ELECTION_WAITING, set_of(from));
    }
}

const struct election_algorithm BULLY = {"bully", start, on_message, review};
