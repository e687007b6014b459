/* The coordinator's side of every request: it alone writes the ledger. */
#pragma once

#include "lock/waiting.h"
#include "lock/waits.h"
#include "lock/watchers.h"

enum { GRANTS_MAX = 10000000, GRANT_BYTES_MAX = 2000000000 };

struct arbiter {
    struct ledger *ledger;
    struct allowance allowance;
    struct replies replies;
    struct waiting waiting;
    struct watchers watchers;
    struct mono_time detect_at; /* The earliest time for the next search for deadlocks. */
    /* May be NULL. It is shown each victim of a deadlock before the victim is refused. */
    void (*on_victim)(void *observer, const struct place *victim);
    void *observer;
    bool started; /* In this view. */
    struct past_deadlocks deadlocks;
    uint64_t expiry_count; /* Of leases that ran out. */

    /* Requests held back until the view is active, or until the lease ceiling is raised. */
    struct job **backlog;
    size_t backlog_count, backlog_capacity;
    uint64_t backlog_serial;
};

void arbiter_init(struct arbiter *a, struct ledger *ledger, reply_handler *deliver, void *context);
void arbiter_free(struct arbiter *a);

/* Forgets every request. Call it before the ledger hears of the view. */
void arbiter_on_view(struct arbiter *a);
void arbiter_on_link_down(struct arbiter *a, int slot);

/* Takes the body of a MSG_REQUEST, which may be this node's own. */
void arbiter_on_request(struct arbiter *a, int from, struct reader *in);

/* Ends leases and waits that are over. `closing` is for allowance_turn(). */
void arbiter_turn(struct arbiter *a, bool closing);
struct mono_time arbiter_deadline(const struct arbiter *a);
