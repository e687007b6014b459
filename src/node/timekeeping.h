/* Ties a time service to a node: the view, the links between members, and the clock's turns. */
#pragma once

#include "cluster/views.h"
#include "time/service.h"

struct timekeeping {
    struct time_service *service; /* The driver sets it, and owns it. NULL for a node with none. */
    struct time_view view;        /* As the service was last told. */
    uint64_t epoch;
};

void timekeeping_turn(struct timekeeping *t, struct views *views, struct links *links);
void timekeeping_on_message(struct timekeeping *t, int from, struct reader *body);

static inline struct mono_time timekeeping_deadline(const struct timekeeping *t)
{
    return t->service ? time_service_deadline(t->service) : MONO_NEVER;
}
