/* Taking a lock, keeping it and giving it back. */
#pragma once

#include "client/client.h"

/* A random word for an ID, or for one level of an OWNER. */
struct unique {
    char text[33];
};
struct unique unique_word(void);

struct lock_request {
    struct bytes name;
    struct bytes owner, value; /* Either may be empty. */
    struct span ttl, at_least;
    struct span wait; /* 0 only tries; SPAN_FOREVER never gives up. */

    bool shared;
    int64_t slots;  /* Up to this many holders. 0 unless the lock is counted. */
    int64_t weight; /* Heavier waiters go first. */
    bool preempts;  /* While it waits, lighter holders are revoked. */

    /* Who asks, for listings and for the words of a deadlock. Each may be empty or 0. */
    struct bytes host, label;
    int64_t pid;

    /* If set, called when the first try has ended in `why` and the wait begins. It may make calls
     * on the client. */
    void (*on_wait)(const struct lock_request *request, enum client_result why);
    /* If set, called with each new ID before it is sent. An earlier one holds nothing by then. */
    void (*on_id)(void *context, struct unique id);
    void *context;
};

struct lease {
    struct bytes name; /* Borrowed from the request. */
    int64_t token;
    struct span ttl;
    struct mono_time expires; /* Nobody else is granted the lock before this, by our clock. */
    struct mono_time renew_at;
    bool renewing;
};

/* On CLIENT_OK at least half of the TTL is left. After any other result, an interrupt included, the
 * request has been withdrawn if the cluster could be reached. */
enum client_result lease_acquire(struct client *c, const struct lock_request *request,
                                 struct interrupt interrupt, struct lease *lease);

/* Takes back the request with that ID, or frees its grant, which must never have been used. */
void lease_withdraw(struct client *c, struct bytes name, struct unique id);

/* Call this again and again while using the lock. It returns CLIENT_OK after each renewal,
 * CLIENT_INTERRUPTED, or CLIENT_LOST. */
enum client_result lease_keep(struct client *c, struct lease *lease, struct interrupt interrupt);

/* When the holder of a lease that has not been renewed must start to stop: with a quarter of the
 * TTL left. */
static inline struct mono_time lease_stop_time(const struct lease *lease)
{
    return mono_add(lease->expires, (struct span){-lease->ttl.ns / 4});
}

/* Stops trying at about the time when the lease runs out anyway. */
enum client_result lease_release(struct client *c, struct lease *lease, struct interrupt interrupt);

/* Single steps on a grant that is known only by its token. Each returns CLIENT_LOST if it is gone.
 * A `ttl` of 0 keeps the grant's own. */
enum client_result grant_renew(struct client *c, struct bytes name, int64_t token, struct span ttl,
                               struct mono_time *expires);
enum client_result grant_check(struct client *c, struct bytes name, int64_t token);
enum client_result grant_release(struct client *c, struct bytes name, int64_t token);
