/* The locks that a handle holds. One thread renews them and notices their loss. Another runs the
 * callbacks, so that none can delay a renewal. Each starts when it is first needed. */
#pragma once

#include <pthread.h>

#include "base/index.h"
#include "base/list.h"
#include "base/timers.h"
#include "baton.h"
#include "client/lease.h"

struct holding {
    struct lease lease;
    baton_lost_callback *on_lost;
    void *context;

    bool indexed;
    struct list all, untold;
    struct timer renew, give_up;

    bool lost;
    int lost_fd; /* -1 until it is asked for. */
    struct error why;
    char name[];
};

struct holdings {
    pthread_mutex_t *mutex; /* The handle's. */
    struct index by_token;
    struct list all;
    bool stopping;

    bool has_renewer;
    pthread_t renewer;
    const struct client_settings *settings;
    const char *cluster;
    struct client *client;
    struct timers renewals, give_ups;
    int wake_fd;
    struct mono_time wakes_at;

    bool has_caller;
    pthread_t caller;
    pthread_cond_t changed;
    struct list untold;
    int64_t telling; /* The token whose callback is running, or 0. */
};

void holdings_init(struct holdings *h, pthread_mutex_t *mutex);
/* Call holdings_stop() first, if any lock was added. */
void holdings_free(struct holdings *h);

/* Starts the threads that a lock will need. `cluster` must be set before one is added. */
enum baton_status holdings_prepare(struct holdings *h, const struct client_settings *settings,
                                   const char *cluster, bool callbacks);
enum baton_status holdings_add(struct holdings *h, const struct lease *lease,
                               baton_lost_callback *on_lost, void *context);
/* The caller frees what this returns. NULL, with BATON_MISUSE's message, if there is none. */
struct holding *holdings_take(struct holdings *h, int64_t token);
/* Some token, or 0. */
int64_t holdings_any(struct holdings *h);

enum baton_status holdings_status(struct holdings *h, int64_t token, struct mono_time *expires);
enum baton_status holdings_lost_fd(struct holdings *h, int64_t token, int *fd);
bool holdings_in_callback(const struct holdings *h);

/* These two need the mutex held. After the second, nothing is renewed and no callback starts. */
void holdings_await_callback(struct holdings *h);
void holdings_stop(struct holdings *h);
