/* Majority voting: ask every member for its one vote, and enter with a majority. A loser gives its
 * votes back and tries again.
 *
 * As in the textbook, contenders could split the vote for ever, so they back off at random. And
 * requests age: a voter remembers whom it refused, and keeps its vote for the oldest. */
#include "lock/mutex/mutex.h"

enum { BACK_OFF_FIRST_US = 100, BACK_OFF_DOUBLINGS_MAX = 12 };

enum phase { RESTING, ASKING, BACKING_OFF, OUTRANKED };

struct state {
    /* As a contender. */
    enum phase phase;
    uint64_t attempt;
    node_set granted, refused;
    unsigned losses;
    /* As a voter. */
    node_set voted_for; /* One node, or none. */
    node_set claimants;
    uint64_t stamps[NODES_MAX];
};

static bool would_vote_for(const struct state *s, int slot, uint64_t stamp)
{
    NODE_SET_EACH (other, s->claimants & ~set_of(slot))
        if (stamp_before(s->stamps[other], other, stamp, slot))
            return false;
    return !(s->voted_for & ~set_of(slot));
}

static void ask(struct contest *c)
{
    struct state *s = c->state;
    s->phase = ASKING;
    s->granted = s->refused = 0;
    s->attempt = contest_new_stamp(c);
    contest_send(c, c->members, (struct mutex_message){MSG_VOTE_REQUEST, s->attempt, c->stamp});
}

static void give_back(struct contest *c, node_set voters, bool for_good)
{
    contest_send(c, voters, (struct mutex_message){MSG_VOTE_RELEASE, for_good, 0});
}

static void release(struct contest *c)
{
    struct state *s = c->state;
    s->phase = RESTING;
    s->losses = 0;
    give_back(c, c->members, true);
}

/* There is no use in asking while our own vote would go to another: its release will tell us. */
static void retry(struct contest *c)
{
    struct state *s = c->state;
    if (s->phase != BACKING_OFF && s->phase != OUTRANKED)
        return;
    s->phase = OUTRANKED;
    if (would_vote_for(s, c->self, c->stamp))
        ask(c);
}

static void on_vote(struct contest *c, int from, bool granted)
{
    struct state *s = c->state;
    *(granted ? &s->granted : &s->refused) |= set_of(from);
    if (set_is_majority(s->granted, c->members)) {
        s->phase = RESTING;
        contest_win(c);
    } else if ((s->granted | s->refused) == c->members) {
        /* Only with every answer in is it known which votes there are to give back. */
        s->phase = BACKING_OFF;
        give_back(c, s->granted, false);
        contest_back_off(c, (struct span){BACK_OFF_FIRST_US * NS_PER_US << s->losses});
        s->losses += s->losses < BACK_OFF_DOUBLINGS_MAX;
    }
}

static void on_request(struct contest *c, int from, uint64_t attempt, uint64_t stamp)
{
    struct state *s = c->state;
    bool granted = would_vote_for(s, from, stamp);
    s->claimants |= set_of(from);
    s->stamps[from] = stamp;
    if (granted)
        s->voted_for = set_of(from);
    contest_send(c, set_of(from), (struct mutex_message){MSG_VOTE, attempt, granted});
}

static void on_release(struct contest *c, int from, bool for_good)
{
    struct state *s = c->state;
    s->voted_for &= ~set_of(from);
    if (for_good) {
        s->claimants &= ~set_of(from);
        s->losses = 0;
    }
    if (for_good || s->phase == OUTRANKED)
        retry(c);
}

static void on_message(struct contest *c, int from, struct mutex_message m)
{
    const struct state *s = c->state;
    if (m.kind == MSG_VOTE_REQUEST)
        on_request(c, from, m.first, m.second);
    else if (m.kind == MSG_VOTE_RELEASE)
        on_release(c, from, m.first);
    else if (s->phase == ASKING && m.first == s->attempt)
        on_vote(c, from, m.second);
}

static bool is_idle(const struct contest *c)
{
    return !((const struct state *)c->state)->claimants;
}

const struct mutex_algorithm VOTING = {
    .name = "voting",
    .state_size = sizeof(struct state),
    .request = ask,
    .cancel = release,
    .release = release,
    .on_message = on_message,
    .on_timer = retry,
    .is_idle = is_idle,
};
