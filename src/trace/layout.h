/* Where the events of a space-time diagram go.
 *
 * Later is further right, but not to scale: messages take microseconds and timeouts take seconds,
 * and both must be seen. */
#pragma once

#include "base/text.h"
#include "trace/trace.h"

enum clock_label { LABEL_LAMPORT, LABEL_VECTOR, LABEL_NONE };

struct mark {
    const struct entry *entry;
    double x;
};

struct layout {
    const struct trace *trace;
    const struct trace_filter *filter;
    enum clock_label clock;
    int order[TRACE_NODES_MAX]; /* The nodes, by name. */
    double y[TRACE_NODES_MAX];
    struct mark *marks; /* Of the events that are shown, in the trace's order. */
    size_t count;
    double *x; /* For every entry, by its place; 0 if it is not shown. */
    double left, right, top, bottom;
};

void layout_make(struct layout *l, const struct trace *t, const struct trace_filter *filter,
                 enum clock_label clock);
void layout_free(struct layout *l);

/* The clock's value at an event, and the words that stand above it. Either may be empty. */
struct shown layout_clock_text(const struct layout *l, const struct trace_event *e);
struct shown layout_caption(const struct layout *l, const struct trace_event *e);
