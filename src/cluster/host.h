/* What every part of a node is handed: its settings, the time, random numbers and a log. */
#pragma once

#include "base/address.h"
#include "base/bytes.h"
#include "base/lamport.h"
#include "base/list.h"
#include "base/rng.h"
#include "base/units.h"
#include "base/view.h"
#include "cluster/proof.h"

enum { ALGORITHM_NAME_MAX = 24 };

struct node_entry {
    char name[NODE_NAME_MAX + 1];
    struct address address;
};

struct settings {
    char name[NODE_NAME_MAX + 1];
    struct node_entry founders[NODES_MAX]; /* Sorted by name. */
    int founder_count;
    struct address join; /* Port 0 for none: this node is then among the founders. */
    bool exposed;        /* Other machines can call this node. */
    int64_t weight;
    struct span failure_timeout;
    char mutex[ALGORITHM_NAME_MAX], election[ALGORITHM_NAME_MAX];
};

/* Listens in while a trace is recorded. */
struct tap {
    void (*on_send)(struct tap *tap, node_set to, unsigned kind);
    void (*on_log)(struct tap *tap, const char *line);
};

struct host {
    struct settings settings;
    struct mono_time now; /* Never goes backwards. */
    struct rng rng;
    struct lamport lamport;
    uint64_t incarnation;
    struct list due_channels;
    void (*log)(void *context, const char *line);
    void *log_context;
    struct tap *tap; /* Or NULL. */
};

void host_log(struct host *host, const char *format, ...) PRINTF_LIKE(2, 3);

/* Random, and never 0. */
uint64_t host_new_id(struct host *host);

static inline bool host_reached(const struct host *host, struct mono_time t)
{
    return !mono_before(host->now, t);
}

static inline struct mono_time host_after(const struct host *host, struct span d)
{
    return mono_add(host->now, d);
}

/* The protocol's delays are all multiples of the failure timeout. */
static inline struct span host_timeouts(const struct host *host, double count)
{
    return (struct span){(int64_t)((double)host->settings.failure_timeout.ns * count)};
}

/* Something wrong that an operator should know. It is logged when it changes, and STATUS shows it
 * for as long as it lasts. */
struct problem {
    char text[320]; /* Empty while all is well. */
};

void problem_set(struct host *host, struct problem *problem, const char *format, ...)
    PRINTF_LIKE(3, 4);

static inline void problem_clear(struct problem *problem)
{
    problem->text[0] = '\0';
}

/* The node's end of a connection, to a client or a peer. The driver carries out what it says. */
struct channel {
    struct buffer out; /* To be written. The driver consumes it. */
    bool paused;       /* Stop reading for now. */
    bool congested;    /* The node waits to be told that `out` has been written. */
    bool closing;      /* Write what is left and close. Further input is ignored. */
    bool patient;      /* When closing, wait for an end that is slow to read. */
    struct proof proof;
    struct list due;
    void *driver; /* The driver's own. */
};

/* Asks the driver to look at the channel when this turn ends. */
static inline void channel_touch(struct host *host, struct channel *channel)
{
    if (list_empty(&channel->due))
        list_insert_before(&host->due_channels, &channel->due);
}

/* The same, ahead of clients: peers can then work on the next batch while replies are written. */
static inline void channel_touch_first(struct host *host, struct channel *channel)
{
    if (list_empty(&channel->due))
        list_insert_before(host->due_channels.next, &channel->due);
}

static inline void channel_close(struct host *host, struct channel *channel)
{
    channel->closing = true;
    channel_touch(host, channel);
}
