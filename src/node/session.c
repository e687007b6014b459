#include "node/session.h"

#include <stdlib.h>

#include "base/memory.h"
#include "node/commands.h"
#include "node/recorder.h"

/* Together these bound what one client can make the node hold. */
enum { PIPELINE_MAX = 128, UNSENT_MAX = 64 * 1024, UNREAD_MAX = 64 * 1024 };

struct pending {
    struct list link;
    struct session *session;
    struct request *request; /* NULL once it is answered. */
    struct buffer reply;     /* If it was answered out of turn. */
    enum metered metered;
};

struct session *session_open(struct node *n, enum role role)
{
    struct session *s = mem_alloc(sizeof *s);
    *s = (struct session){.node = n, .role = role, .peer = NO_NODE, .version = RESP2};
    list_init(&s->channel.due);
    list_init(&s->pending);
    list_init(&s->spares);
    list_init(&s->resume_link);
    list_insert_before(&n->connections, &s->link);
    return s;
}

void session_free(struct session *s)
{
    LIST_EACH (p, &s->pending, struct pending, link) {
        if (p->request)
            desk_detach(&s->node->desk, p->request);
        buffer_free(&p->reply);
        free(p);
    }
    LIST_EACH (p, &s->spares, struct pending, link)
        free(p);
    if (s->node->members.session == s)
        s->node->members.session = NULL;
    list_remove(&s->link);
    list_remove(&s->resume_link);
    list_remove(&s->channel.due);
    buffer_free(&s->channel.out);
    buffer_free(&s->in);
    free(s->name);
    free(s);
}

void session_wake(struct session *s)
{
    if (list_empty(&s->resume_link) && s->role == ROLE_CLIENT && (s->in.size > 0 || s->ended))
        list_insert_before(&s->node->resumable, &s->resume_link);
}

void session_submit(struct session *s, struct op *op)
{
    struct pending *p;
    if (list_empty(&s->spares)) {
        p = mem_alloc(sizeof *p);
    } else {
        p = CONTAINER_OF(s->spares.next, struct pending, link);
        list_remove(&p->link);
    }
    if (s->node->host.tap)
        recorder_on_request(s->node, op);
    op->version = s->version;
    op->follows |= s->pending_count++ > 0;
    s->waiting = op->wait.ns > 0;
    list_insert_before(&s->pending, &p->link);
    p->session = s;
    p->metered = meter_classify(op);
    p->request = desk_submit(&s->node->desk, op, session_on_answer, p);
    /* Later commands would overtake a LOCK that waits its turn. And reports can be large, so only
     * one at a time is made for a client that may not be reading. */
    s->barred =
        s->waiting || p->request->contends || op->kind == OP_HOLDERS || op->kind == OP_LOCKS;
}

static void write_reply(struct session *s, struct pending *p, struct bytes reply)
{
    if (reply.size == 0)
        s->channel.closing = true;
    if (!s->channel.closing)
        buffer_append(&s->channel.out, reply.data, reply.size);
    buffer_free(&p->reply);
    list_remove(&p->link);
    list_insert_before(&s->spares, &p->link);
    if (--s->pending_count == 0)
        s->waiting = s->barred = false;
}

void session_on_answer(void *pending, struct bytes reply)
{
    struct pending *answered = pending;
    struct session *s = answered->session;
    if (s->node->host.tap && answered->request)
        recorder_on_answer(s->node, answered->request, reply);
    if (answered->request)
        meter_on_answer(&s->node->meter, answered->metered,
                        mono_since(s->node->host.now, answered->request->received), reply);
    answered->request = NULL;
    if (s->pending.next != &answered->link) {
        buffer_append(&answered->reply, reply.data, reply.size);
        return;
    }
    write_reply(s, answered, reply);
    LIST_EACH (p, &s->pending, struct pending, link) {
        if (p->request)
            break;
        write_reply(s, p, buffer_bytes(&p->reply));
    }
    channel_touch(&s->node->host, &s->channel);
    session_wake(s);
}

static bool may_read(const struct session *s)
{
    return !s->channel.closing && !s->barred && s->pending_count < PIPELINE_MAX &&
           s->channel.out.size < UNSENT_MAX && !node_is_draining(s->node);
}

struct bytes session_read(struct session *s, struct bytes data)
{
    struct command *command = s->node->command;
    while (may_read(s)) {
        struct bytes rest = data;
        struct op op;
        enum resp_result result = resp_take_command(&rest, command);
        if (result == RESP_INCOMPLETE)
            break;
        if (result == RESP_OK && session_is_admitted(s) && command_to_op(command, &op)) {
            session_submit(s, &op);
        } else if (s->pending_count > 0) {
            break; /* Its reply is ready at once, and would overtake theirs. */
        } else if (result == RESP_MALFORMED) {
            resp_put_error(&s->channel.out, "ERR Protocol error: %s", command->fault);
            channel_close(&s->node->host, &s->channel);
        } else {
            command_run(s, command);
            channel_touch(&s->node->host, &s->channel);
        }
        data = rest;
    }
    return data;
}

void session_review(struct session *s)
{
    s->channel.congested = s->channel.out.size >= UNSENT_MAX;
    bool paused = s->ended || s->in.size >= UNREAD_MAX;
    if (paused != s->channel.paused) {
        s->channel.paused = paused;
        channel_touch(&s->node->host, &s->channel);
    }
    if (!s->ended)
        return;
    /* A client that has died looks like one that has only finished sending. */
    struct pending *newest = CONTAINER_OF(s->pending.previous, struct pending, link);
    if (s->waiting && newest->request)
        desk_abandon(&s->node->desk, newest->request);
    else if (s->pending_count == 0 && !s->barred && !s->channel.congested)
        channel_close(&s->node->host, &s->channel);
}
