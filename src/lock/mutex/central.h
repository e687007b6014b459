/* The central algorithm: the coordinator grants a free lock, queues the requests for a taken one,
 * and says "busy" to those that will not wait. The queue is the ledger's own, so a request pays no
 * extra round trip. */
#pragma once

#include "ledger/queues.h"

/* The first place that is not to be passed over, or NULL. `queue` may be NULL. A waiter that is
 * away is passed over, except in the `grace` after a failover, when it is probably on its way. */
static inline struct place *central_next(struct queue *queue, bool grace)
{
    if (queue)
        LIST_EACH (p, &queue->places, struct place, link)
            if (p->job || (grace && p->inherited))
                return p;
    return NULL;
}
