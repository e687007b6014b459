/* How the cluster looks from this node. */
#pragma once

#include "node/node.h"

enum node_state { STATE_ACTIVE, STATE_CHANGING, STATE_QUARANTINE, STATE_NO_MAJORITY };

enum node_state status_state(const struct node *n);
const char *status_state_name(enum node_state state);
const char *status_role(const struct node *n, int slot);

/* The reply to STATUS. */
void status_put(struct buffer *out, enum resp_version version, const struct node *n);
