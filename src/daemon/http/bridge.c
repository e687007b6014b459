#include "daemon/http/bridge.h"

#include "os/clock.h"

enum { PATIENCE_MS = 500 };

static void on_wake(uv_async_t *wake)
{
    struct bridge *b = CONTAINER_OF(wake, struct bridge, wake);
    errand *run = atomic_exchange(&b->errand, NULL);
    if (!run)
        return;
    node_set_time(b->node, os_now());
    run(b->node, b->context);
    if (!b->request)
        uv_sem_post(&b->done);
}

void bridge_open(struct bridge *b, uv_loop_t *loop, struct node *node)
{
    b->node = node;
    int status = uv_async_init(loop, &b->wake, on_wake) | uv_timer_init(loop, &b->patience) |
                 uv_sem_init(&b->done, 0);
    BATON_ASSERT(status == 0);
}

static void finish_asking(struct bridge *b)
{
    b->request = NULL;
    uv_timer_stop(&b->patience);
    uv_sem_post(&b->done);
}

static void on_answer(void *bridge, struct bytes reply)
{
    struct bridge *b = bridge;
    buffer_append(b->reply, reply.data, reply.size);
    finish_asking(b);
}

static void give_up(uv_timer_t *patience)
{
    struct bridge *b = CONTAINER_OF(patience, struct bridge, patience);
    if (b->request)
        desk_detach(&b->node->desk, b->request);
    finish_asking(b);
}

void bridge_close(struct bridge *b)
{
    b->closed = true;
    give_up(&b->patience);
}

void bridge_free(struct bridge *b)
{
    uv_sem_destroy(&b->done);
}

bool bridge_run(struct bridge *b, errand *run, void *context)
{
    if (b->closed)
        return false;
    b->context = context;
    b->errand = run;
    uv_async_send(&b->wake);
    uv_sem_wait(&b->done);
    return !b->closed;
}

struct question {
    struct bridge *bridge;
    const struct op *op;
};

static void submit(struct node *node, void *context)
{
    const struct question *q = context;
    struct bridge *b = q->bridge;
    if (!views_served(&node->views) || node_is_draining(node))
        return;
    b->request = desk_submit(&node->desk, q->op, on_answer, b);
    uv_timer_start(&b->patience, give_up, PATIENCE_MS, 0);
}

bool bridge_ask(struct bridge *b, const struct op *op, struct buffer *reply)
{
    b->reply = reply;
    return bridge_run(b, submit, &(struct question){b, op});
}
