/* The central algorithm: the coordinator grants a free lock, queues the requests for a taken one in
 * order of arrival, and says "busy" to those that will not wait. */
#pragma once

#include "ledger/allowance.h"
#include "lock/replies.h"

enum { WAITERS_MAX = 100000, PLACE_KEPT_MS = 2000 };

struct central {
    struct book *book;
    struct allowance *allowance;
    struct replies *replies;
    struct timers timers;         /* Of places. */
    struct mono_time grace_until; /* Until then, waiters from the last view cannot be overtaken. */
    bool stalled;                 /* Some free lock has a waiter that could not be given it. */
    struct mono_time retry_at;
    uint64_t retry_serial;
};

/* When a view becomes active. It takes over the places in the book. */
void central_start(struct central *c);
/* When the view ends. The places stay in the book. */
void central_stop(struct central *c);

/* `held`: whether the name has a grant. */
void central_request(struct central *c, const struct job *job, bool held);
/* Call when a grant of the name has ended. */
void central_advance(struct central *c, struct queue *queue);
/* Returns whether there was such a waiter. */
bool central_cancel(struct central *c, const struct op *op);
void central_abandon(struct central *c, const struct job *notice);
void central_on_link_down(struct central *c, int slot);

void central_turn(struct central *c);
struct mono_time central_deadline(const struct central *c);
