#include "base/timers.h"

#include <stdlib.h>

#include "base/memory.h"

enum { SMALL_HEAP = 1024 };

static void place(struct timers *t, struct timer *timer, size_t position)
{
    t->heap[position] = timer;
    timer->position = (uint32_t)position;
}

/* Puts `timer` where it belongs, given a hole at `position`. */
static void sift(struct timers *t, struct timer *timer, size_t position)
{
    for (; position > 1 && mono_before(timer->at, t->heap[position / 2]->at); position /= 2)
        place(t, t->heap[position / 2], position);
    for (size_t child; (child = position * 2) <= t->count; position = child) {
        if (child < t->count && mono_before(t->heap[child + 1]->at, t->heap[child]->at))
            child++;
        if (!mono_before(t->heap[child]->at, timer->at))
            break;
        place(t, t->heap[child], position);
    }
    place(t, timer, position);
}

void timers_set(struct timers *t, struct timer *timer, struct mono_time at)
{
    timer->at = at;
    if (timer->position == 0) {
        t->heap = mem_grow(t->heap, t->count + 1, &t->capacity, sizeof *t->heap);
        timer->position = (uint32_t)++t->count;
    }
    sift(t, timer, timer->position);
}

void timers_cancel(struct timers *t, struct timer *timer)
{
    if (timer->position == 0)
        return;
    struct timer *last = t->heap[t->count--];
    if (last != timer)
        sift(t, last, timer->position);
    timer->position = 0;
    if (t->capacity > SMALL_HEAP && t->count < t->capacity / 8) {
        t->capacity /= 2;
        t->heap = mem_resize(t->heap, t->capacity, sizeof *t->heap);
    }
}

void timers_free(struct timers *t)
{
    free(t->heap);
    *t = (struct timers){0};
}
