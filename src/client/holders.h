/* Who holds a lock and who waits for it: asking, watching, listing, and taking a lock back. */
#pragma once

#include "client/client.h"

/* A holder or a waiter. Its bytes point into a reply, and last until the client's next use. */
struct claimant {
    int64_t token;      /* 0 for a waiter. */
    struct bytes state; /* "held", "revoked" or "lingering". Empty for a waiter. */
    struct bytes mode;  /* "exclusive", "shared" or "slots". */
    struct span age, ttl, left;
    int64_t slots, weight, pid;
    struct bytes value, owner, host, label;
};

/* Takes the first off a list of holders or waiters. Returns false at its end. */
bool claimant_take(struct bytes *list, struct claimant *out);
/* The holder with the greatest token, which in an election is the leader. Token 0 if none. */
struct claimant holders_newest(struct bytes holders);

/* Gives the list of holders, or fails if no majority answers within `patience`. */
enum client_result holders_get(struct client *c, struct bytes name, struct span patience,
                               struct bytes *holders);
/* The same, but it first waits up to `wait` while the newest token is `known` (0 for no holder). */
enum client_result holders_watch(struct client *c, struct bytes name, int64_t known,
                                 struct span wait, struct interrupt interrupt,
                                 struct bytes *holders);

/* Revokes the grant with that token, or with 0 every grant of the name, and counts them. */
enum client_result holders_revoke(struct client *c, struct bytes name, int64_t token,
                                  int64_t *count);

struct listed_lock {
    struct bytes name;
    struct bytes holders, waiters; /* For claimant_take(). */
    int64_t waiting;               /* May be more than `waiters` has. */
    struct bytes whole;            /* All of the above, as a RESP3 map. */
};

/* `lock` is NULL when a failover makes the listing start again: forget those seen so far. It must
 * not use the client. */
typedef void lock_visitor(void *context, const struct listed_lock *lock);

/* Visits each lock whose name starts with `prefix`, in no order, fetching a page at a time. */
enum client_result locks_list(struct client *c, struct bytes prefix, lock_visitor *visit,
                              void *context);
