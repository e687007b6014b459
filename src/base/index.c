/* Linear probing. The slots hold the hashes, so resizing never touches the items. */
#include "base/index.h"

#include <stdlib.h>

#include "base/check.h"
#include "base/memory.h"

enum { LEAST_CAPACITY = 16, SPARSE_BELOW = 4096 };

static void put(struct index *x, struct index_slot slot)
{
    size_t mask = x->capacity - 1, i = index_home(x, slot.hash);
    while (x->slots[i].item)
        i = (i + 1) & mask;
    x->slots[i] = slot;
}

static void resize(struct index *x, size_t capacity)
{
    struct index old = *x;
    x->slots = mem_alloc(capacity * sizeof *x->slots);
    x->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].item)
            put(x, old.slots[i]);
    free(old.slots);
}

void *index_next_between(const struct index *x, uint64_t least, uint64_t most, size_t *probe)
{
    /* The items lie all over the heap, and the caller will read the start of each. */
    enum { AHEAD = 32, CACHE_LINE = 64 };
    while (x->count > 0 && *probe < x->capacity) {
        size_t at = index_home(x, least) + (*probe)++;
        const struct index_slot *slot = &x->slots[at & (x->capacity - 1)];
        const char *soon = x->slots[(at + AHEAD) & (x->capacity - 1)].item;
        if (soon) {
            __builtin_prefetch(soon);
            __builtin_prefetch(soon + CACHE_LINE);
        }
        if (!slot->item && at >= index_home(x, most))
            break;
        if (slot->item && slot->hash >= least && slot->hash <= most)
            return slot->item;
    }
    return NULL;
}

void index_add(struct index *x, uint64_t hash, void *item)
{
    /* Searches are shorter in a sparse index, and a small one can afford to be. */
    if ((x->count + 1) * 4 > x->capacity * (x->capacity < SPARSE_BELOW ? 1 : 3))
        resize(x, x->capacity ? x->capacity * 2 : LEAST_CAPACITY);
    x->count++;
    put(x, (struct index_slot){hash, item});
}

void index_remove(struct index *x, uint64_t hash, const void *item)
{
    size_t mask = x->capacity - 1, hole = index_home(x, hash);
    for (; x->slots[hole].item != item; hole = (hole + 1) & mask)
        BATON_ASSERT(x->slots[hole].item);

    /* Move back each later item that a search would no longer reach across the hole. */
    for (size_t i = (hole + 1) & mask; x->slots[i].item; i = (i + 1) & mask) {
        if (((i - index_home(x, x->slots[i].hash)) & mask) >= ((i - hole) & mask)) {
            x->slots[hole] = x->slots[i];
            hole = i;
        }
    }
    x->slots[hole].item = NULL;
    if (--x->count * 8 < x->capacity && x->capacity > SPARSE_BELOW)
        resize(x, x->capacity / 2);
}

void index_free(struct index *x)
{
    free(x->slots);
    *x = (struct index){0};
}
