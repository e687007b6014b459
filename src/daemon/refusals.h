/* Logs the connections that are turned away, without letting strangers fill the log. */
#pragma once

#include "cluster/host.h"
#include "os/endpoint.h"

enum { REFUSALS_SHOWN = 20 };

struct refusals {
    struct mono_time until;         /* The end of this period. */
    uint64_t shown[REFUSALS_SHOWN]; /* Hashes of its lines. */
    size_t shown_count, hidden_count;
};

/* `verb` is "refused" or "closed". */
void refusals_note(struct refusals *r, struct host *host, const char *verb,
                   const union socket_address *other, const char *why);
void refusals_turn(struct refusals *r, struct host *host);
