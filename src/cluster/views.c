#include "cluster/views.h"

#include <inttypes.h>

#include "base/text.h"
#include "cluster/mesh.h"
#include "cluster/reasons.h"

void views_init(struct views *v, struct links *links, struct consensus *consensus, bool meshed)
{
    *v = (struct views){.links = links, .consensus = consensus, .view.coordinator = NO_NODE};
    v->meshed = meshed;
    v->election.algorithm = election_find(links->host->settings.election);
    v->election.links = links;
    BATON_ASSERT(v->election.algorithm);
}

void views_start(struct views *v)
{
    v->patient_until = host_after(v->links->host, host_timeouts(v->links->host, 1));
}

/* The links of this node that the view depends on. */
static node_set needed(const struct views *v)
{
    if (!v->member)
        return 0;
    return v->meshed || views_coordinating(v) ? v->view.members : set_of(v->view.coordinator);
}

void views_install(struct views *v)
{
    struct host *host = v->links->host;
    const struct view *next = &v->consensus->decree.view;
    NODE_SET_EACH (slot, next->members)
        if (!view_lists(&v->view, slot, next->incarnations[slot]))
            v->member_since[slot] = host->now;
    bool was_member = v->member;
    v->view = *next;
    v->member = view_lists(next, links_self(v->links), host->incarnation);
    v->yield_until = (struct mono_time){0};
    v->election.epoch = views_own(v)->epoch = next->epoch;
    v->election.phase = ELECTION_IDLE;
    views_own(v)->broken = needed(v) & ~links_present(v->links, next);
    views_own(v)->serving = false;

    if (v->member || was_member)
        host_log(host, "view %" PRIu64 ": %s coordinates %s (%s)", next->epoch,
                 links_name(v->links, next->coordinator),
                 roster_list(v->links->roster, next->members).text,
                 text_show_string(v->consensus->decree.reason).text);
}

void views_on_link_down(struct views *v, int slot)
{
    /* Messages may have been lost, so it stays broken for this view even if it comes back. */
    views_own(v)->broken |= needed(v) & set_of(slot);
    v->stances[slot] = (struct stance){0};
}

static void send_stance(struct views *v, node_set to)
{
    struct buffer *body = links_compose(v->links);
    put_number(body, v->sent.epoch);
    put_number(body, v->sent.hears);
    put_number(body, v->sent.broken);
    put_number(body, v->sent.willing);
    put_number(body, v->sent.vacant);
    put_number(body, v->sent.stopping);
    put_number(body, v->sent.serving);
    links_send(v->links, to, MSG_HEARTBEAT);
}

void views_on_link_up(struct views *v, int slot)
{
    send_stance(v, set_of(slot));
}

static void take_stance(struct reader *in, struct stance *stance)
{
    stance->epoch = take_number(in);
    stance->hears = (node_set)take_at_most(in, EVERY_SLOT);
    stance->broken = (node_set)take_at_most(in, EVERY_SLOT);
    stance->willing = take_flag(in);
    stance->vacant = take_flag(in);
    stance->stopping = take_flag(in);
    stance->serving = take_flag(in);
}

static bool same_stance(const struct stance *a, const struct stance *b)
{
    return a->epoch == b->epoch && a->hears == b->hears && a->broken == b->broken &&
           a->willing == b->willing && a->vacant == b->vacant && a->stopping == b->stopping &&
           a->serving == b->serving;
}

node_set views_staying(const struct views *v)
{
    node_set staying = 0;
    NODE_SET_EACH (slot, links_reach(v->links))
        if (!v->stances[slot].stopping)
            staying |= set_of(slot);
    return staying;
}

static node_set staying_voters(const struct views *v)
{
    return views_staying(v) & v->consensus->decree.voters;
}

/* The stance of the coordinator, or NULL if it is out of reach or has restarted. */
static const struct stance *coordinator_stance(const struct views *v)
{
    int slot = v->view.coordinator;
    return set_has(links_present(v->links, &v->view), slot) ? &v->stances[slot] : NULL;
}

bool views_served(const struct views *v)
{
    const struct stance *stance = coordinator_stance(v);
    return stance && stance->epoch == v->view.epoch && stance->serving;
}

/* How long a node must prove steady. It doubles with each recent failure of its link, or one bad
 * cable would change views for ever. */
static struct span probation(const struct views *v, int slot, double timeouts)
{
    return host_timeouts(v->links->host, timeouts * ((1 << v->links->to[slot].strikes) - 1));
}

static node_set steady(const struct views *v, node_set nodes)
{
    NODE_SET_EACH (slot, nodes)
        if (!host_reached(v->links->host,
                          mono_add(v->links->to[slot].up_since, probation(v, slot, 0.125))))
            nodes &= ~set_of(slot);
    return nodes;
}

node_set views_welcome(const struct views *v)
{
    return steady(v, views_staying(v) & v->links->up & ~v->view.members);
}

/* Those of `candidates` with whom this node could form a view. */
static node_set workable(const struct views *v, node_set candidates)
{
    return v->meshed ? mesh_largest(v, candidates) : candidates | set_of(links_self(v->links));
}

/* Members come first: they have the table, so a failover to one copies nothing. */
static void brief_election(struct views *v)
{
    const struct links *links = v->links;
    struct election *e = &v->election;
    node_set members = links_present(links, &v->view) | (v->view.members & ~links_reach(links));
    e->willing = 0;
    NODE_SET_EACH (slot, links->roster->nodes) {
        e->rank[slot] = set_has(members, slot) ? NODES_MAX : 0;
        NODE_SET_EACH (other, links->roster->nodes)
            e->rank[slot] += links_heavier(links, slot, other);
        if (v->stances[slot].willing)
            e->willing |= set_of(slot);
    }
}

/* A new node answers in the others' elections, but starts none and claims none while they may still
 * be starting. Otherwise the heaviest would lose whenever a link of its own came up last. */
static bool is_patient(const struct views *v)
{
    return !host_reached(v->links->host, v->patient_until) && !v->member &&
           v->election.willing != v->consensus->decree.voters;
}

void views_on_message(struct views *v, int from, struct message *m)
{
    if (m->kind == MSG_HEARTBEAT) {
        take_stance(&m->body, &v->stances[from]);
        return;
    }
    brief_election(v);
    election_on_message(&v->election, from, m);
}

/* Gives way to the heaviest member, once it has been one for a while and hears all the others. */
static void consider_yielding(struct views *v)
{
    struct host *host = v->links->host;
    int self = links_self(v->links), heaviest = links_heaviest(v->links, v->view.members);
    if (heaviest == self || !host_reached(host, v->yield_after))
        return;
    const struct stance *stance = &v->stances[heaviest];
    struct mono_time proven = mono_add(v->member_since[heaviest], host_timeouts(host, 4));
    if (!stance->willing || !set_covers(stance->hears, v->view.members) ||
        !host_reached(host, mono_add(proven, probation(v, heaviest, 0.5))))
        return;
    host_log(host, "giving way to %s, which is heavier", links_name(v->links, heaviest));
    v->yield_until = host_after(host, host_timeouts(host, 2));
    v->yield_after = host_after(host, host_timeouts(host, 8));
}

static void take_own_stance(struct views *v, bool serving)
{
    struct stance *own = views_own(v);
    node_set proven = links_reach(v->links) & v->view.members & ~own->broken;
    own->hears = proven | steady(v, links_reach(v->links) & ~proven);
    own->serving = serving;
    own->willing = !own->stopping && set_has(v->consensus->decree.voters, links_self(v->links)) &&
                   views_is_majority(v, workable(v, staying_voters(v))) &&
                   host_reached(v->links->host, v->yield_until);
    const struct stance *coordinator = coordinator_stance(v);
    own->vacant = !coordinator || (coordinator->epoch == v->view.epoch && !coordinator->willing);
}

static node_set vacant(const struct views *v)
{
    node_set nodes = 0;
    NODE_SET_EACH (slot, links_reach(v->links))
        if (v->stances[slot].epoch == v->view.epoch && v->stances[slot].vacant)
            nodes |= set_of(slot);
    return nodes;
}

/* The members whose link to this node has failed in this view, as either end saw it. */
static node_set unsound(const struct views *v)
{
    node_set nodes = views_broken(v);
    NODE_SET_EACH (slot, v->view.members & v->links->up)
        if (v->stances[slot].epoch == v->view.epoch &&
            set_has(v->stances[slot].broken, links_self(v->links)))
            nodes |= set_of(slot);
    return nodes;
}

/* Whether a link has failed, and a new view of the same members may mend it. Not while one of them
 * has yet to speak in this view: the others may know that it is gone, and would find the next view
 * broken too, as fast as it could be made. */
static bool is_worth_retrying(const struct views *v)
{
    node_set broken = 0;
    NODE_SET_EACH (slot, v->view.members) {
        if (v->stances[slot].epoch != v->view.epoch)
            return false;
        broken |= v->stances[slot].broken;
    }
    return broken != 0;
}

/* Returns whether a view is wanted. */
static bool propose(struct views *v, node_set prepared)
{
    bool elected = v->election.phase == ELECTION_WON && views_is_majority(v, vacant(v));
    if (!views_own(v)->willing || !(elected || views_coordinating(v)))
        return false;
    int self = links_self(v->links);
    node_set staying = staying_voters(v);
    node_set sound = links_present(v->links, &v->view) & ~unsound(v);
    node_set members = workable(v, (sound | prepared) & staying);
    if (views_coordinating(v) && members == v->view.members && !is_worth_retrying(v))
        return false;
    if (!views_is_majority(v, members))
        members = workable(v, staying);

    struct proposal p = {.kind = PROPOSE_VIEW, .view = {v->view.epoch + 1, self, members, {0}}};
    NODE_SET_EACH (slot, members)
        p.view.incarnations[slot] = v->links->to[slot].incarnation;
    reasons_explain(v, &p);
    consensus_propose(v->consensus, &p);
    return true;
}

void views_turn(struct views *v, bool beat, bool serving, node_set prepared)
{
    if (beat && serving)
        consider_yielding(v);
    take_own_stance(v, serving);
    if (beat || !same_stance(views_own(v), &v->sent)) {
        v->sent = *views_own(v);
        send_stance(v, v->links->up);
    }
    if (v->sent.vacant || v->election.phase != ELECTION_IDLE) {
        brief_election(v);
        if (!is_patient(v))
            election_turn(&v->election, v->sent.vacant);
    }
    if (!propose(v, prepared))
        consensus_withdraw(v->consensus, PROPOSE_VIEW);
}
