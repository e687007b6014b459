/* Hosts that all try the same fresh name at nearly the same instant, as cron makes them do. */
#include <stdio.h>

#include "sim/parts.h"

enum { HOSTS = 3 };

struct cron {
    struct user *hosts[HOSTS];
    int round;
};

static void run_round(struct world *w, void *self)
{
    struct cron *cron = self;
    char name[24];
    snprintf(name, sizeof name, "job%d", ++cron->round);
    struct claim_terms terms = {.ttl_ms = 1000, .at_least_ms = world_chance(w, 0.5) ? 1500 : 0};
    for (int i = 0; i < HOSTS; i++) {
        struct user *u = cron->hosts[i];
        user_hang_up(u);
        u->machine = machines_pick(w);
        user_send(u, (struct call){.verb = VERB_LOCK, .claim = user_claim(u, name, terms)});
    }
    if (!world_is_calm(w))
        world_after(w, world_timeouts(w, 0.5, 4), run_round, cron);
}

static void on_outcome(struct user *u, struct call *call)
{
    if (call->verb == VERB_LOCK && call->outcome == OUTCOME_YES)
        user_send(u,
                  (struct call){.verb = VERB_UNLOCK, .claim = call->claim, .tenure = call->tenure});
}

static void start(struct world *w, void *self)
{
    static const char *const NAMES[HOSTS] = {"cron1", "cron2", "cron3"};
    struct cron *cron = self;
    if (!world_chance(w, 0.4))
        return;
    for (int i = 0; i < HOSTS; i++) {
        cron->hosts[i] = user_add(w, NAMES[i], NULL);
        cron->hosts[i]->on_outcome = on_outcome;
    }
    world_after(w, world_timeouts(w, 0.5, 4), run_round, cron);
}

const struct part CRON_JOBS = {.size = sizeof(struct cron), .start = start};
