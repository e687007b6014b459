/* Records a world as `baton trace` records a live cluster, with true times and the faults too. */
#pragma once

#include "node/recorder.h"
#include "sim/machine.h"

typedef void event_handler(void *context, const struct trace_event *e);

/* Events are numbered from here on. `names` must outlive the world. */
void tracer_add(struct world *w, struct trace_names *names, event_handler *on_event, void *context);
