/* A cluster that has formed, whose traffic is counted. The last machine coordinates. */
#pragma once

#include "sim/compare/compare.h"
#include "sim/user.h"

enum account { BACKGROUND, ALGORITHM, WAKE, LEDGER, ACCOUNTS };

struct traffic {
    double messages[ACCOUNTS];
    double vote_requests;
    double hops; /* How many delays have passed with the algorithm's messages on their way. */
    struct mono_time hop_ends;
};

struct stage {
    struct world *world;
    struct traffic *traffic; /* Set it to zeroes to start a count. */
};

void stage_blank_figures(struct trial *t);
struct stage stage_open(const struct trial *t);
/* Returns false if the run failed. */
bool stage_close(struct stage s, const struct trial *t, struct error *err);

void stage_pass(struct stage s, struct span time);
/* Runs until `done`. If that never holds, it fails the world, saying what `awaited` did not come.
 */
void stage_await(struct stage s, bool (*done)(void *subject), void *subject, const char *awaited);

static inline double ms_between(struct mono_time earlier, struct mono_time later)
{
    return (double)mono_since(later, earlier).ns / NS_PER_MS;
}
