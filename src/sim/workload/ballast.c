/* Large grants that stay, so that a copy of the table takes several chunks, and can be cut short.
 */
#include <stdio.h>

#include "sim/parts.h"
#include "wire/limits.h"

enum { BATCH = 20, BATCHES = 2 };

struct ballast {
    struct user *user;
    int count;
};

static void load(struct world *w, void *self)
{
    struct ballast *b = self;
    struct claim_terms terms = {
        .ttl_ms = TTL_MIN_MS, .at_least_ms = AT_LEAST_MAX_MS, .value_size = LOCK_VALUE_MAX};
    b->user->machine = machines_pick(w);
    for (int i = 1; i <= BATCH; i++) {
        char name[24];
        snprintf(name, sizeof name, "ballast%d", ++b->count);
        struct call call = {.verb = VERB_LOCK, .claim = user_claim(b->user, name, terms)};
        (i < BATCH ? user_pipeline : user_send)(b->user, call);
    }
}

static void start(struct world *w, void *self)
{
    struct ballast *b = self;
    if (!world_chance(w, 0.2))
        return;
    b->user = user_add(w, "ballast", NULL);
    for (int i = 0; i < BATCHES; i++)
        world_after(w, world_timeouts(w, 0.5, 6), load, b);
}

const struct part BALLAST = {.size = sizeof(struct ballast), .start = start};
