/* Who waits for what, in order. Every member has the order, so that it outlives the coordinator
 * even for clients that were connected to it; only the coordinator has the requests themselves. */
#pragma once

#include "base/index.h"
#include "base/list.h"
#include "base/timers.h"
#include "ledger/hasher.h"

struct job;

/* What decides a place's order, and whether it can be claimed again. */
struct standing {
    int64_t weight; /* Heavier places come first. */
    uint64_t stamp; /* The request's Lamport time, under a distributed algorithm. */
    bool named;     /* The client chose the id, so it can come back through any node. */
};

struct queue {
    struct list link;
    struct list places; /* Never empty. */
    size_t count;

    /* The coordinator's own. */
    struct list turns;   /* The places whose nodes have won under a distributed algorithm. */
    size_t overdue;      /* How many places are. */
    size_t slot_waiters; /* How many want one of `slots` slots. */
    unsigned slots;

    uint64_t hash;
    size_t name_size;
    char name[];
};

struct place {
    struct list link;
    struct queue *queue;
    struct standing standing;

    /* The coordinator's own. */
    struct job *job; /* NULL while the waiter is away. */
    struct timer timer;
    struct list turn;
    bool inherited; /* From an earlier view. */
    bool overdue;   /* Its wait is over, but whether it or another gets the free lock is open. */

    size_t id_size;
    char id[];
};

struct queues {
    const struct hasher *hasher;
    struct index by_name, by_id;
    struct list all;
};

static inline struct bytes queue_name(const struct queue *q)
{
    return (struct bytes){q->name, q->name_size};
}

static inline struct bytes place_id(const struct place *p)
{
    return (struct bytes){p->id, p->id_size};
}

static inline size_t queues_waiters(const struct queues *qs)
{
    return qs->by_id.count;
}

void queues_init(struct queues *qs, const struct hasher *hasher);
/* Frees every place. The queues can be used again. */
void queues_clear(struct queues *qs);

struct queue *queues_find(const struct queues *qs, struct bytes name);
/* `q` may be NULL. */
struct place *queues_find_place(const struct queues *qs, const struct queue *q, struct bytes id);
struct place *queues_append(struct queues *qs, struct bytes name, struct bytes id,
                            struct standing standing);
/* Returns the place's queue, or NULL if that was its last place and it is gone too. */
struct queue *queues_remove(struct queues *qs, struct place *p);
