/* The only way from the HTTP thread to the node. The thread hands the loop one short errand at a
 * time and sleeps until it is done. The loop never waits for the thread, so whatever an HTTP client
 * does, a turn of the loop grows by one errand at most. */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "node/node.h"

typedef void errand(struct node *node, void *context);

struct bridge {
    struct node *node;
    uv_async_t wake;
    uv_sem_t done;
    _Atomic(errand *) errand;
    void *context;
    atomic_bool closed;

    /* While the coordinator is being asked. */
    struct request *request;
    struct buffer *reply;
    uv_timer_t patience;
};

/* These three are for the loop's thread. The handles are closed with the rest of the loop's, once
 * the HTTP thread has ended. */
void bridge_open(struct bridge *b, uv_loop_t *loop, struct node *node);
void bridge_close(struct bridge *b);
void bridge_free(struct bridge *b);

/* These two are for the HTTP thread, and return false if the node is stopping. */
bool bridge_run(struct bridge *b, errand *run, void *context);
/* Leaves `reply` empty if no coordinator answers soon. */
bool bridge_ask(struct bridge *b, const struct op *op, struct buffer *reply);
