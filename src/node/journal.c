#include "node/journal.h"

#include "node/status.h"

static void note_majority(struct node *n, bool has_majority)
{
    struct journal *j = &n->journal;
    node_set voters = n->consensus.decree.voters, reach = links_reach(&n->links) & voters;
    /* A view may have come and gone between two beats. */
    j->had_majority |= has_majority || n->views.member;
    if (has_majority && j->lost_majority)
        host_log(&n->host, "a majority is within reach again: %s",
                 roster_list(&n->store.roster, reach).text);
    if (!has_majority && j->had_majority && !j->lost_majority)
        host_log(&n->host, "no majority: %s went out of reach, so this node serves no locks",
                 roster_list(&n->store.roster, voters & ~reach).text);
    j->lost_majority = !has_majority && j->had_majority;
}

void journal_on_beat(struct node *n)
{
    struct journal *j = &n->journal;
    enum node_state state = status_state(n);
    if (!n->store.listed)
        return;
    note_majority(n, state != STATE_NO_MAJORITY);
    if (j->in_quarantine && state == STATE_ACTIVE)
        host_log(&n->host, "the quarantine is over: every earlier lease has run out");
    j->in_quarantine = state == STATE_QUARANTINE || (j->in_quarantine && state != STATE_ACTIVE);
}

static const char *how_it_stopped(const struct node *n)
{
    const struct views *v = &n->views;
    if (members_has_left(n))
        return "it is no longer in the cluster";
    if (!views_is_majority(v, views_staying(v)))
        return "no majority remains to take over";
    return v->member ? "the others did not take over in time" : "the others have taken over";
}

void journal_stopped(struct node *n)
{
    host_log(&n->host, "stopped: %s", how_it_stopped(n));
}
