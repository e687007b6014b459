/* The life of a LOCK at the coordinator: granted, queued, refused, abandoned or timed out.
 *
 * Who is next is the mutex algorithm's business. Under a distributed one a request still comes here
 * at once, so that waits end, resends are known and deadlocks are seen in one place; but it is not
 * granted until its node has won its turn. */
#pragma once

#include "ledger/allowance.h"
#include "lock/mutex/mutex.h"
#include "lock/replies.h"

enum { WAITERS_MAX = 100000, PLACE_KEPT_MS = 2000 };

struct waiting {
    struct book *book;
    struct allowance *allowance;
    struct replies *replies;
    const struct mutex_algorithm *algorithm;
    struct timers timers;         /* Of places. */
    struct mono_time grace_until; /* Until then, waiters from the last view cannot be overtaken. */
    bool stalled;                 /* Some free lock has a waiter that could not be given it. */
    struct mono_time retry_at;
    uint64_t retry_serial;
    bool tangled; /* Something has happened that can close a cycle of waits. */
    uint64_t grant_count;
};

/* When a view becomes active. It takes over the places in the book. */
void waiting_start(struct waiting *w);
/* When the view ends. The places stay in the book. */
void waiting_stop(struct waiting *w);

/* `any` is a grant of the name, or NULL. */
void waiting_request(struct waiting *w, const struct job *job, const struct grant *any);
/* Call when a grant of the name has ended. `queue` may be NULL. */
void waiting_advance(struct waiting *w, struct queue *queue);
/* Returns whether there was such a waiter. */
bool waiting_cancel(struct waiting *w, const struct op *op);
/* Ends a wait with an error. */
void waiting_refuse(struct waiting *w, struct place *p, const char *error);
void waiting_on_notice(struct waiting *w, const struct job *notice);
void waiting_on_link_down(struct waiting *w, int slot);

void waiting_turn(struct waiting *w);
struct mono_time waiting_deadline(const struct waiting *w);
