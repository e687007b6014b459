/* One run of the search: a seed chooses a cluster, its clients and its faults. */
#pragma once

#include "sim/world.h"

/* What is 0 or NULL is left to the seed. */
struct search_options {
    int nodes;
    const char *mutex, *election;
};

/* Call on a new world. Afterwards `failed` tells whether a promise broke. */
void search_run(struct world *w, const struct search_options *options);
