/* Measures an election: the coordinator is lost once for each way in which that can be noticed. */
#include <math.h>

#include "sim/compare/stage.h"

static bool is_serving(void *machine)
{
    return ledger_serving(&((struct machine *)machine)->node->ledger);
}

/* With NO_NODE as `first`, the coordinator's connections close, so all notice together. Otherwise
 * it falls silent, and `first` gives up on it ahead of the others. */
static bool replace_coordinator(struct trial *t, int first, struct error *err)
{
    struct stage s = stage_open(t);
    struct world *w = s.world;
    struct machine *lost = w->machines[t->nodes - 1], *heir = w->machines[t->nodes - 2];
    struct mono_time start = w->now;
    if (first == NO_NODE) {
        machine_crash(lost);
    } else {
        machine_power_off(lost);
        machine_suspect(w->machines[first], lost);
    }
    stage_await(s, is_serving, heir, "the heaviest survivor coordinating");

    double *figures = t->figures, messages = s.traffic->messages[ALGORITHM];
    figures[ELECTION_BEST] = fmin(figures[ELECTION_BEST], messages);
    figures[ELECTION_WORST] = fmax(figures[ELECTION_WORST], messages);
    if (first == NO_NODE) {
        figures[ELECTION_TOGETHER] = messages;
        figures[ELECTION_ROUND_TRIPS] = s.traffic->hops / 2;
        figures[ELECTION_FAILOVER_MS] = ms_between(start, w->now);
    }
    return stage_close(s, t, err);
}

bool compare_election(struct trial *t, struct error *err)
{
    stage_blank_figures(t);
    /* One of two nodes is no majority, and holds no election. */
    for (int first = NO_NODE; first < t->nodes - 1 && t->nodes > 2; first++)
        if (!replace_coordinator(t, first, err))
            return false;
    return true;
}
