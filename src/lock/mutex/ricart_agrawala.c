/* Ricart and Agrawala's algorithm: ask everybody, and enter when all have said OK. A node with an
 * earlier request of its own defers its OK until that one is done. */
#include "lock/mutex/mutex.h"

struct state {
    node_set awaited, deferred;
    uint64_t stamps[NODES_MAX]; /* Of the deferred. A node's new request replaces its last. */
};

/* An earlier request gets its OK even while we are inside. That happens only to a resend that has
 * kept its old stamp, and the ledger makes it wait for the holder. */
static void answer_deferred(struct contest *c)
{
    struct state *s = c->state;
    NODE_SET_EACH (slot, s->deferred) {
        if (c->stamp && stamp_before(c->stamp, c->self, s->stamps[slot], slot))
            continue;
        s->deferred &= ~set_of(slot);
        contest_send(c, set_of(slot), (struct mutex_message){MSG_RA_OK, s->stamps[slot], 0});
    }
}

static void request(struct contest *c)
{
    struct state *s = c->state;
    s->awaited = c->members & ~set_of(c->self);
    contest_send(c, s->awaited, (struct mutex_message){MSG_RA_REQUEST, c->stamp, 0});
    if (!s->awaited)
        contest_win(c);
}

static void on_message(struct contest *c, int from, struct mutex_message m)
{
    struct state *s = c->state;
    if (m.kind == MSG_RA_REQUEST) {
        s->stamps[from] = m.first;
        s->deferred |= set_of(from);
        answer_deferred(c);
    } else if (m.first == c->stamp && set_has(s->awaited, from)) {
        s->awaited &= ~set_of(from);
        if (!s->awaited)
            contest_win(c);
    }
}

static bool is_idle(const struct contest *c)
{
    return !((const struct state *)c->state)->deferred;
}

const struct mutex_algorithm RICART_AGRAWALA = {
    .name = "ricart-agrawala",
    .keeps_order = true,
    .state_size = sizeof(struct state),
    .request = request,
    .cancel = answer_deferred,
    .release = answer_deferred,
    .on_message = on_message,
    .is_idle = is_idle,
};
