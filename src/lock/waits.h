/* The reply to OP_WAITS: what only the coordinator knows, for the status page of any node. */
#pragma once

#include "ledger/book.h"

enum { DEADLOCKS_REMEMBERED = 12 };

struct past_deadlocks {
    uint64_t count;
    struct {
        struct mono_time at;
        char *cycle;
    } ring[DEADLOCKS_REMEMBERED];
};

void past_deadlocks_add(struct past_deadlocks *p, struct mono_time now, const char *cycle);
void past_deadlocks_free(struct past_deadlocks *p);

/* A RESP3 map: the oldest queues, the latest deadlocks, and more of the lock `name` if it is in
 * use. `grants` is how many this node has made. */
void waits_put(struct buffer *out, const struct book *book, const struct past_deadlocks *deadlocks,
               uint64_t grants, struct bytes name);
