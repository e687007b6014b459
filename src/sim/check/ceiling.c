/* No client ever counts on a lease for longer than the ceiling. That is all that a quarantine waits
 * for, and it must hold at each moment, whether or not this run then loses every table. */
#include <inttypes.h>

#include "sim/parts.h"

struct ceiling {
    uint64_t serial; /* Of the latest decree that any node has known. */
    unsigned seconds;
    struct error breach; /* The first. It waits for the end, in case a promise breaks of it. */
};

static void check_tenure(struct world *w, struct ceiling *c, const struct tenure *t)
{
    if (!c->breach.text[0] &&
        mono_before(mono_add(w->now, span_ms(c->seconds * 1000)), tenure_end(t)))
        error_set(&c->breach,
                  "ceiling: it is %u s at %.6f, but %s holds %s (token %" PRIu64 ") until %.6f",
                  c->seconds, seconds_of(w->now), t->claim->user->site.name,
                  t->claim->story->shown.text, t->token, seconds_of(tenure_end(t)));
}

static void on_turn(struct world *w, void *self, struct machine *m)
{
    struct ceiling *c = self;
    const struct decree *d = &m->node->consensus.decree;
    if (d->serial <= c->serial)
        return;
    bool lowered = d->ceiling_s < c->seconds;
    c->serial = d->serial;
    c->seconds = d->ceiling_s;
    if (!lowered)
        return;
    PILE_EACH (story, &w->history.stories, struct story)
        PILE_EACH (t, &story->tenures, struct tenure)
            check_tenure(w, c, t);
}

static void on_call(struct world *w, void *self, struct call *call)
{
    if (call->outcome == OUTCOME_YES && (call->verb == VERB_LOCK || call->verb == VERB_RENEW))
        check_tenure(w, self, call->tenure);
}

static void finish(struct world *w, void *self)
{
    const struct ceiling *c = self;
    if (c->breach.text[0])
        world_fail(w, "%s", c->breach.text);
}

const struct part CHECK_CEILING = {
    .size = sizeof(struct ceiling), .on_turn = on_turn, .on_call = on_call, .finish = finish};
