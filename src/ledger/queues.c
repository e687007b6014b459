#include "ledger/queues.h"

#include <stdlib.h>

#include "base/memory.h"

void queues_init(struct queues *qs, const struct hasher *hasher)
{
    *qs = (struct queues){.hasher = hasher};
    list_init(&qs->all);
}

void queues_clear(struct queues *qs)
{
    LIST_EACH (q, &qs->all, struct queue, link) {
        LIST_EACH (p, &q->places, struct place, link)
            free(p);
        free(q);
    }
    index_free(&qs->by_name);
    index_free(&qs->by_id);
    queues_init(qs, qs->hasher);
}

struct queue *queues_find(const struct queues *qs, struct bytes name)
{
    if (qs->by_name.count == 0)
        return NULL;
    uint64_t hash = hasher_hash(qs->hasher, name);
    struct queue *q;
    for (size_t probe = 0; (q = index_next(&qs->by_name, hash, &probe));)
        if (bytes_equal(queue_name(q), name))
            break;
    return q;
}

static uint64_t place_hash(const struct queues *qs, const struct queue *q, struct bytes id)
{
    return hasher_pair(qs->hasher, q->hash, id);
}

struct place *queues_find_place(const struct queues *qs, const struct queue *q, struct bytes id)
{
    if (!q)
        return NULL;
    uint64_t hash = place_hash(qs, q, id);
    struct place *p;
    for (size_t probe = 0; (p = index_next(&qs->by_id, hash, &probe));)
        if (p->queue == q && bytes_equal(place_id(p), id))
            break;
    return p;
}

static struct queue *add_queue(struct queues *qs, struct bytes name)
{
    struct queue *q = mem_resize(NULL, 1, sizeof *q + name.size);
    *q = (struct queue){.hash = hasher_hash(qs->hasher, name), .name_size = name.size};
    memcpy(q->name, name.data, name.size);
    list_init(&q->places);
    list_init(&q->turns);
    list_insert_before(&qs->all, &q->link);
    index_add(&qs->by_name, q->hash, q);
    return q;
}

struct place *queues_append(struct queues *qs, struct bytes name, struct bytes id,
                            struct standing standing)
{
    struct queue *q = queues_find(qs, name);
    if (!q)
        q = add_queue(qs, name);
    struct place *p = mem_resize(NULL, 1, sizeof *p + id.size);
    *p = (struct place){.queue = q, .standing = standing, .id_size = id.size};
    memcpy(p->id, id.data, id.size);
    list_init(&p->turn);
    struct list *before = &q->places;
    while (before->previous != &q->places &&
           CONTAINER_OF(before->previous, struct place, link)->standing.weight < standing.weight)
        before = before->previous;
    list_insert_before(before, &p->link);
    q->count++;
    index_add(&qs->by_id, place_hash(qs, q, id), p);
    return p;
}

struct queue *queues_remove(struct queues *qs, struct place *p)
{
    struct queue *q = p->queue;
    index_remove(&qs->by_id, place_hash(qs, q, place_id(p)), p);
    list_remove(&p->link);
    free(p);
    if (--q->count > 0)
        return q;
    index_remove(&qs->by_name, q->hash, q);
    list_remove(&q->link);
    free(q);
    return NULL;
}
