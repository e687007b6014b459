/* Why callers that are not among this node's peers were turned away. They keep calling, so each
 * cause is logged once, and is remembered until it has not come up for a while. */
#pragma once

#include "cluster/host.h"

struct strangers {
    struct problem problems[NODES_MAX];
    struct mono_time until[NODES_MAX];
};

/* Does nothing while all places are taken, so that no number of callers floods the log. */
void strangers_note(struct strangers *s, struct host *host, const char *why);
void strangers_turn(struct strangers *s, const struct host *host);
