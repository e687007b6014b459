/* libbaton: locks, leaders and time for a group of machines.
 *
 * Every function may be called from any thread. None prints, exits, or raises or handles a signal.
 * One that fails returns a status other than BATON_OK, and baton_error() then names the cause.
 *
 * Build with `pkg-config --cflags --libs baton`. The guide is library.md, among baton's docs. */
#ifndef BATON_H
#define BATON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum baton_status {
    BATON_OK,
    BATON_BUSY,           /* Somebody else still had the lock when the wait ended. */
    BATON_LOST,           /* That grant has ended, or is about to. */
    BATON_DEADLOCK,       /* Refused, because the wait could never end. */
    BATON_CANCELLED,      /* The `cancel_fd` became readable. */
    BATON_TIMED_OUT,      /* The time was not yet sure to have passed when the wait ended. */
    BATON_UNAVAILABLE,    /* No node, no majority, or a quarantine longer than the wait. */
    BATON_NO_TIME,        /* The node has not synchronised yet. */
    BATON_NOT_AUTHORISED, /* The key or certificate is missing or was refused. */
    BATON_REFUSED,        /* By the cluster, for another reason; or the servers are not one. */
    BATON_MISUSE,         /* A wrong argument or setting, or a call at the wrong moment. */
    BATON_FAILED,         /* No memory, thread or descriptor was to be had; or a bug in baton. */
};

#define BATON_FOREVER INT64_C(-1) /* As a `wait_ms`. */

/* Why this thread's last failed call failed: one line, safe to print. */
const char *baton_error(void);
const char *baton_version(void);

/* ---- Handles ---- */

/* A client of one cluster. Threads may share it; the child of a fork must open its own. */
struct baton;

/* What is NULL is found as the command line finds it: in the environment, then in
 * /etc/baton/client.conf. */
struct baton_options {
    const char *servers;                     /* "HOST:PORT,HOST:PORT,..." */
    const char *key;                         /* The file with the shared key. */
    const char *tls_cert, *tls_key, *tls_ca; /* Or the files of a certificate. */
    const char *time_page;                   /* The page of a node on this machine. */
};

/* Reads the settings and keys, but connects only when first used. `options` may be NULL. */
enum baton_status baton_open(const struct baton_options *options, struct baton **handle);

/* Gives back the locks that are still held, and frees the handle, which may be NULL. While another
 * call is using the cluster or waiting, it returns BATON_MISUSE and does nothing. */
enum baton_status baton_close(struct baton *handle);

/* ---- Locks that renew themselves ---- */

/* Runs once, on a thread of the handle. It may call anything but baton_close(). If it blocks, it
 * delays other such callbacks, but no renewal. `why` lasts until it returns. */
typedef void baton_lost_callback(void *context, int64_t token, const char *why);

/* All zeroes, or a NULL pointer, is an exclusive lock with a TTL of 10 s. */
struct baton_lock_options {
    int64_t ttl_ms;      /* How long it lasts without renewal: 100 to 60,000. */
    int64_t at_least_ms; /* The name stays taken this long from the grant, even if given back. */
    bool shared;         /* Any number of holders. */
    int64_t slots;       /* Up to this many holders. */
    int64_t weight;      /* Heavier waiters go first. */
    bool preempt;        /* While this waits, lighter holders are revoked. */
    const char *value;   /* A note that others can read while the lock is held. */
    const char *label;   /* For listings. The default is the program's name. */
    const char *owner;   /* Turns on deadlock detection. Give each task a name of its own. */
    int cancel_fd;       /* If above 0, the wait ends when this is readable. It is not read. */
    baton_lost_callback *on_lost;
    void *context;
};

/* Waits up to `wait_ms` for the lock; 0 only tries. The handle then renews it until baton_unlock().
 * `token` names the grant in later calls. It is also the fencing token: later grants have greater
 * ones. Locks do not nest: a second request for a name waits, whichever thread makes it.
 *
 * The lock counts as lost, for good, once the cluster refuses to renew it or only a quarter of its
 * TTL is left. That quarter is the time in which to stop. */
enum baton_status baton_lock(struct baton *handle, const char *name, int64_t wait_ms,
                             const struct baton_lock_options *options, int64_t *token);

/* Call it once for each grant, lost or not; whatever it returns, the handle has let go. BATON_LOST
 * says that the lock was lost before this. It waits for an `on_lost` that is running on another
 * thread, and none starts after it. */
enum baton_status baton_unlock(struct baton *handle, int64_t token);

/* BATON_OK or BATON_LOST, by this machine's clock alone, so it is right even just after a pause.
 * `left_ms`, if not NULL, gets how much longer the lease is sure to last. */
enum baton_status baton_lock_status(struct baton *handle, int64_t token, int64_t *left_ms);

/* A descriptor that is readable once the lock is lost. Only poll it: baton_unlock() closes it. */
enum baton_status baton_lost_fd(struct baton *handle, int64_t token, int *fd);

/* ---- Elections ---- */

/* Returns once this caller leads. The lead is a lock with `value` as its note, so it is renewed,
 * lost and given up (with baton_unlock) as any other. */
enum baton_status baton_campaign(struct baton *handle, const char *name, const char *value,
                                 int64_t wait_ms, const struct baton_lock_options *options,
                                 int64_t *token);

struct baton_leader {
    int64_t token; /* 0 if there is no leader. */
    size_t value_size;
    char value[4096 + 1]; /* Ends in a NUL. */
};

enum baton_status baton_get_leader(struct baton *handle, const char *name,
                                   struct baton_leader *leader);

/* The same, but first waits up to `wait_ms` for the leader to be another than `leader->token`.
 * `cancel_fd` is as for a lock. */
enum baton_status baton_watch_leader(struct baton *handle, const char *name, int64_t wait_ms,
                                     int cancel_fd, struct baton_leader *leader);

/* ---- Single steps, on any process's grant ---- */

/* As baton_lock(), but nothing renews or watches the grant, and it outlives the handle. Here and
 * below, `valid_ms` may be NULL, and counts from the return. */
enum baton_status baton_acquire(struct baton *handle, const char *name, int64_t wait_ms,
                                const struct baton_lock_options *options, int64_t *token,
                                int64_t *valid_ms);

/* These three return BATON_LOST if the grant is gone. A `ttl_ms` of 0 keeps the grant's own. */
enum baton_status baton_renew(struct baton *handle, const char *name, int64_t token, int64_t ttl_ms,
                              int64_t *valid_ms);
enum baton_status baton_check(struct baton *handle, const char *name, int64_t token);
enum baton_status baton_release(struct baton *handle, const char *name, int64_t token);

/* Lets no present holder renew. `count`, if not NULL, gets how many there are. */
enum baton_status baton_revoke(struct baton *handle, const char *name, int64_t *count);

/* ---- Time ---- */

/* Unix time. At some moment during the call, the true time was between the two bounds. */
struct baton_time {
    int64_t now_ns, earliest_ns, latest_ns;
    bool utc; /* If not, it is the time that the nodes have agreed on. */
};

/* With a time page, this makes no system call. Without one, it asks a node. */
enum baton_status baton_now(struct baton *handle, struct baton_time *time);

/* Waits up to `wait_ms` until `time_ns` has surely passed: from then on, no machine's baton_now()
 * has a `latest_ns` before it. */
enum baton_status baton_wait_past(struct baton *handle, int64_t time_ns, int64_t wait_ms);

/* ---- Logical clocks ----
 *
 * A clock starts as all zeroes, and needs no handle. Each of these records one event on it: the
 * receipt of a message with the stamp `received`, or with 0 or NULL a send or a local event.
 * `stamp` gets the event's time. Threads may share a clock if they use it only through these. */

enum baton_status baton_lamport_event(uint64_t *clock, uint64_t received, uint64_t *stamp);

/* Each array has one count for each of `size` processes, of which this is number `self`. */
enum baton_status baton_vector_event(uint64_t *clock, size_t size, size_t self,
                                     const uint64_t *received, uint64_t *stamp);

struct baton_hybrid {
    int64_t physical_ns;
    uint64_t count;
};

/* `now_ns` may be from any clock, such as baton_now(), and may go backwards. */
enum baton_status baton_hybrid_event(struct baton_hybrid *clock, int64_t now_ns,
                                     const struct baton_hybrid *received,
                                     struct baton_hybrid *stamp);

/* How stamp `a` stands to stamp `b`. */
enum baton_order { BATON_SAME, BATON_BEFORE, BATON_AFTER, BATON_CONCURRENT };

enum baton_status baton_vector_compare(const uint64_t *a, const uint64_t *b, size_t size,
                                       enum baton_order *order);
enum baton_order baton_hybrid_compare(struct baton_hybrid a, struct baton_hybrid b);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
