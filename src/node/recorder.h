/* Turns what a node does into the events of a trace, with their logical times.
 *
 * Its clocks are its own, and start with the trace. They travel in a MSG_STAMP ahead of each
 * message, so recording changes nothing that the node decides. */
#pragma once

#include "node/node.h"
#include "wire/trace_event.h"

struct recorder {
    struct tap tap;

    /* The owner sets these. */
    uint64_t trace_id; /* Stamps of another trace are ignored. */
    struct trace_names *names;
    /* Sets the event's time, and does with it what it likes. */
    void (*on_event)(struct recorder *r, struct trace_event *e);
    int self; /* Among the names. */
    /* Who among the names has this slot. If NULL, the roster says. */
    int (*identify)(struct recorder *r, int slot);

    struct node *node; /* NULL while it is detached. The clocks are kept for the next. */
    struct lamport lamport;
    uint64_t vector[TRACE_NODES_MAX];
    struct stamp {
        uint64_t link_serial; /* 0 if no stamp awaits its message. */
        uint64_t lamport;
        uint64_t vector[TRACE_NODES_MAX];
    } stamps[NODES_MAX];
    struct buffer scratch;
};

void recorder_attach(struct recorder *r, struct node *n);
/* Also frees what it holds. */
void recorder_detach(struct recorder *r);
void recorder_note(struct recorder *r, enum event_kind kind, const char *text);

/* The node's hooks. Call them only while `host.tap` is set. */
void recorder_on_message(struct node *n, int from, const struct message *m);
void recorder_on_view(struct node *n);
void recorder_on_request(struct node *n, const struct op *op);
void recorder_on_answer(struct node *n, const struct request *request, struct bytes reply);
