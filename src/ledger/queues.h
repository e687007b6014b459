/* Who waits for what, in order. Every member has the order, so that it outlives the coordinator
 * even for clients that were connected to it; only the coordinator has the requests themselves. */
#pragma once

#include "base/index.h"
#include "base/list.h"
#include "base/timers.h"
#include "ledger/hasher.h"

struct job;

struct queue {
    struct list link;
    struct list places; /* Never empty. */
    uint64_t hash;
    size_t name_size;
    char name[];
};

struct place {
    struct list link;
    struct queue *queue;
    bool named; /* The client chose the id, so it can come back through any node. */

    /* The coordinator's own. */
    struct job *job; /* NULL while the waiter is away. */
    struct timer timer;
    bool inherited;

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
struct place *queues_append(struct queues *qs, struct bytes name, struct bytes id, bool named);
/* Returns the place's queue, or NULL if that was its last place and it is gone too. */
struct queue *queues_remove(struct queues *qs, struct place *p);
