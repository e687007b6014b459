/* The events of several nodes, merged so that no effect stands before its cause. */
#pragma once

#include <stdio.h>

#include "base/hybrid_clock.h"
#include "wire/trace_event.h"

enum { TRACE_EVENTS_MAX = 5000000 };

struct entry {
    struct trace_event event; /* It owns its text. */
    /* After the merge. */
    struct hybrid_time time; /* The node's own, or later if a cause was. */
    struct entry *partner;   /* The other end of a message, if it is in the trace. */
    size_t place;            /* In `entries`. */
};

/* All zeroes is an empty trace. */
struct trace {
    struct trace_names names;
    struct entry **entries;
    size_t count, capacity;

    /* After the merge: each node's entries, by number. */
    struct entry **by_node;
    size_t node_starts[TRACE_NODES_MAX + 1];
};

/* What a reader wants to see. All zeroes hides only the background: heartbeats, Raft and time. */
struct trace_filter {
    struct bytes lock;
    const char *kinds; /* Of messages, between commas; or "all". */
    int64_t from_ns, to_ns;
    bool has_from, has_to;
};

void trace_free(struct trace *t);

/* The event's nodes are those of `t->names`. Fails if the trace is full. */
bool trace_add(struct trace *t, const struct trace_event *e, struct error *err);
/* Adds the events of a file. Errors name the file and the line. */
bool trace_read(struct trace *t, const char *path, struct error *err);
void trace_write(const struct trace *t, FILE *out);

/* Sorts the entries: by vector time, and where that leaves a choice, by the nodes' own times. An
 * event that is there twice is kept once. Fails if the vector times contradict each other. */
bool trace_merge(struct trace *t, struct error *err);
/* After the merge. NULL if it is not there. */
struct entry *trace_find(const struct trace *t, int node, uint64_t count);

static inline bool trace_filter_spans(const struct trace_filter *f, int64_t at_ns)
{
    return !(f->has_from && at_ns < f->from_ns) && !(f->has_to && at_ns > f->to_ns);
}

bool trace_filter_shows(const struct trace_filter *f, const struct entry *entry);

static inline bool event_is_message(const struct trace_event *e)
{
    return e->kind == EVENT_SEND || e->kind == EVENT_DROP || e->kind == EVENT_RECEIVE;
}
