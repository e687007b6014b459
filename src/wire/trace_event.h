/* One event of a trace, and the line of text that stands for it. docs/tracing.md has the format. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/view.h"

#define TRACE_HEADER "baton-trace"

enum { TRACE_FORMAT = 1, TRACE_NODES_MAX = 16, TRACE_WORD_MAX = 23 };

/* A trace knows nodes by name, since a slot can pass from one node to another. */
struct trace_names {
    char of[TRACE_NODES_MAX][NODE_NAME_MAX + 1];
    int count;
};

enum event_kind {
    EVENT_SEND,    /* peer, word (the kind of message), text (the lock, if it is about one) */
    EVENT_DROP,    /* The same, for a message that had no link to go on. */
    EVENT_RECEIVE, /* The same, and number: that of the send, or 0 if that was not traced. */
    EVENT_ASK,     /* word (a client's command), text (the lock) */
    EVENT_GRANT,   /* number (the token), valid_ms, text (the lock). Also for a renewal. */
    EVENT_RELEASE, /* number (the token), text (the lock) */
    EVENT_ANSWER,  /* word (any other reply), text (the lock) */
    EVENT_VIEW,    /* peer (the coordinator), number (the epoch) */
    EVENT_NOTE,    /* text (a line of the log) */
    EVENT_FAULT,   /* text */
    EVENT_DOWN,
    EVENT_UP,
    EVENT_KINDS
};

struct trace_event {
    int64_t at_ns; /* By the node's own clock. */
    uint64_t lamport;
    uint64_t vector[TRACE_NODES_MAX];
    int node, peer;
    enum event_kind kind;
    char word[TRACE_WORD_MAX + 1];
    uint64_t number, valid_ms;
    struct bytes text;
};

/* A node numbers its events from 1. */
static inline uint64_t event_count(const struct trace_event *e)
{
    return e->vector[e->node];
}

const char *event_kind_name(enum event_kind kind);

/* NO_NODE if it is not there. */
int trace_names_find(const struct trace_names *names, struct bytes name);
/* Finds or adds it. NO_NODE if it is no name, or there is no room. */
int trace_names_add(struct trace_names *names, struct bytes name);

/* "a:3,b:7" */
void trace_put_vector(struct buffer *out, const struct trace_names *names, const uint64_t *vector);
bool trace_take_vector(struct bytes text, struct trace_names *names, uint64_t *vector,
                       struct error *err);
/* "a:3" */
bool trace_take_id(struct bytes text, struct trace_names *names, int *node, uint64_t *count,
                   struct error *err);

/* What happened: the end of the line. */
void trace_put_action(struct buffer *out, const struct trace_names *names,
                      const struct trace_event *e);
/* With no line ending. */
void trace_put_event(struct buffer *out, const struct trace_names *names,
                     const struct trace_event *e);
/* The event's text points into `scratch`. */
bool trace_take_event(struct bytes line, struct trace_names *names, struct trace_event *e,
                      struct buffer *scratch, struct error *err);
