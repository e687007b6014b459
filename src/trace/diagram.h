/* A space-time diagram: a line for each node, arrows for messages, and bars for held locks. */
#pragma once

#include "trace/layout.h"

enum { DIAGRAM_EVENTS_MAX = 20000 };

/* Appends an SVG document. The trace must be merged. Fails if the filter shows too much. */
bool diagram_draw(struct buffer *out, const struct trace *t, const struct trace_filter *filter,
                  enum clock_label clock, struct error *err);
