#include "node/recorder.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/vector_clock.h"
#include "node/commands.h"
#include "wire/limits.h"

static struct recorder *recorder_of(struct tap *tap)
{
    return CONTAINER_OF(tap, struct recorder, tap);
}

/* NO_NODE for one that the trace has no room for. */
static int name_of(struct recorder *r, int slot)
{
    if (r->identify)
        return r->identify(r, slot);
    return trace_names_add(r->names, bytes_of(links_name(&r->node->links, slot)));
}

/* `stamp` is NULL unless it is the receipt of a message that was traced. */
static void record(struct recorder *r, struct trace_event e, const char *word,
                   const struct stamp *stamp)
{
    if (stamp) {
        lamport_receive(&r->lamport, stamp->lamport);
        vector_receive(r->vector, (size_t)r->self, stamp->vector, TRACE_NODES_MAX);
    } else {
        lamport_tick(&r->lamport);
        vector_tick(r->vector, (size_t)r->self);
    }
    e.node = r->self;
    e.lamport = r->lamport.time;
    memcpy(e.vector, r->vector, sizeof e.vector);
    for (size_t i = 0; i < TRACE_WORD_MAX && word[i] && word[i] != ' '; i++)
        e.word[i] = (char)tolower((unsigned char)word[i]);
    r->on_event(r, &e);
}

void recorder_note(struct recorder *r, enum event_kind kind, const char *text)
{
    record(r, (struct trace_event){.kind = kind, .text = bytes_of(text)}, "", NULL);
}

static void send_stamp(struct recorder *r, struct channel *channel)
{
    struct buffer *body = &r->scratch;
    body->size = 0;
    put_number(body, r->trace_id);
    put_number(body, r->lamport.time);
    for (int i = 0; i < r->names->count; i++) {
        put_text(body, r->names->of[i]);
        put_number(body, r->vector[i]);
    }
    message_put(&channel->out, MSG_STAMP, 0, buffer_bytes(body));
}

static void take_stamp(struct recorder *r, int from, struct reader in)
{
    struct stamp *stamp = &r->stamps[from];
    bool ours = take_number(&in) == r->trace_id;
    *stamp = (struct stamp){.lamport = take_at_most(&in, INT64_MAX / 2)};
    while (ours && in.rest.size > 0) {
        int node = trace_names_add(r->names, take_bytes(&in, NODE_NAME_MAX));
        uint64_t count = take_at_most(&in, INT64_MAX / 2);
        if (node != NO_NODE)
            stamp->vector[node] = count;
    }
    if (ours && !in.failed)
        stamp->link_serial = r->node->links.to[from].serial;
}

/* The lock that a message is about; or nothing, since most are about none or many. */
static struct bytes lock_of(const struct node *n, enum message_kind kind, struct reader body,
                            bool incoming)
{
    struct op op = {0};
    take_number(&body); /* The epoch. */
    if (kind >= MSG_RA_REQUEST && kind <= MSG_VOTE_RELEASE)
        return take_bytes(&body, LOCK_NAME_MAX);
    if (kind == MSG_REQUEST) {
        for (int field = 0; field < 4; field++) /* Its number, stamp, repetition and age. */
            take_number(&body);
        op_take(&body, &op);
    } else if (kind == MSG_REPLY && incoming) {
        const struct request *request = desk_find(&n->desk, take_number(&body));
        if (request)
            op = request_op(request);
    }
    return op.name;
}

static void on_send(struct tap *tap, node_set to, unsigned kind)
{
    struct recorder *r = recorder_of(tap);
    struct links *links = &r->node->links;
    struct bytes lock =
        lock_of(r->node, kind, (struct reader){.rest = buffer_bytes(&links->body)}, false);
    NODE_SET_EACH (slot, to & links_peers(links)) {
        bool linked = set_has(links->up, slot);
        struct trace_event e = {
            .kind = linked ? EVENT_SEND : EVENT_DROP, .peer = name_of(r, slot), .text = lock};
        if (e.peer == NO_NODE)
            continue;
        record(r, e, message_kind_name(kind), NULL);
        if (linked)
            send_stamp(r, links->to[slot].channel);
    }
}

static void on_log(struct tap *tap, const char *line)
{
    recorder_note(recorder_of(tap), EVENT_NOTE, line);
}

void recorder_attach(struct recorder *r, struct node *n)
{
    r->tap = (struct tap){.on_send = on_send, .on_log = on_log};
    r->node = n;
    BATON_ASSERT(r->self != NO_NODE);
    memset(r->stamps, 0, sizeof r->stamps);
    n->host.tap = &r->tap;
}

void recorder_detach(struct recorder *r)
{
    if (r->node)
        r->node->host.tap = NULL;
    r->node = NULL;
    buffer_free(&r->scratch);
}

void recorder_on_message(struct node *n, int from, const struct message *m)
{
    struct recorder *r = recorder_of(n->host.tap);
    if (m->kind == MSG_STAMP) {
        take_stamp(r, from, m->body);
        return;
    }
    struct stamp *stamp = &r->stamps[from];
    bool stamped = stamp->link_serial == n->links.to[from].serial;
    stamp->link_serial = 0;
    struct trace_event e = {.kind = EVENT_RECEIVE, .peer = name_of(r, from)};
    if (e.peer == NO_NODE)
        return;
    e.text = lock_of(n, m->kind, m->body, true);
    e.number = stamped ? stamp->vector[e.peer] : 0;
    record(r, e, message_kind_name(m->kind), stamped ? stamp : NULL);
}

void recorder_on_view(struct node *n)
{
    struct recorder *r = recorder_of(n->host.tap);
    const struct view *view = &n->views.view;
    int peer = name_of(r, view->coordinator);
    if (peer != NO_NODE)
        record(r, (struct trace_event){.kind = EVENT_VIEW, .peer = peer, .number = view->epoch}, "",
               NULL);
}

void recorder_on_request(struct node *n, const struct op *op)
{
    struct trace_event e = {.kind = op->kind == OP_UNLOCK ? EVENT_RELEASE : EVENT_ASK,
                            .number = op->token,
                            .text = op->name};
    record(recorder_of(n->host.tap), e, command_word(op->kind), NULL);
}

static int64_t take_int(struct bytes *reply)
{
    struct resp_item item = {0};
    resp_take(reply, &item);
    return item.number;
}

static void name_answer(struct resp_item head, char word[static TRACE_WORD_MAX + 1])
{
    if (head.kind == RESP_ERROR)
        snprintf(word, TRACE_WORD_MAX + 1, "%.*s", (int)head.text.size, head.text.data);
    else
        snprintf(word, TRACE_WORD_MAX + 1, "%s",
                 head.kind == RESP_NIL ? "busy"
                 : head.number > 0     ? "ok"
                                       : "none");
}

void recorder_on_answer(struct node *n, const struct request *request, struct bytes reply)
{
    struct op op = request_op(request);
    struct resp_item head;
    if (resp_take(&reply, &head) != RESP_OK)
        return;
    bool granted = op.kind == OP_LOCK && head.kind == RESP_ARRAY;
    bool renewed = op.kind == OP_RENEW && head.kind == RESP_INT;
    struct trace_event e = {.kind = EVENT_ANSWER, .text = op.name};
    char word[TRACE_WORD_MAX + 1];
    name_answer(head, word);
    if (granted || renewed) {
        e.kind = EVENT_GRANT;
        e.number = granted ? (uint64_t)take_int(&reply) : op.token;
        int64_t left_ms = (granted ? take_int(&reply) : head.number) -
                          span_to_ms_up(mono_since(n->host.now, request->received));
        e.valid_ms = left_ms > 0 ? (uint64_t)left_ms : 0;
    }
    record(recorder_of(n->host.tap), e, word, NULL);
}
