/* TRACE: a client collects this node's events, and the node records for as long as it keeps asking.
 *
 *   TRACE id clock_us [lamport vector]   starts recording, and returns the lines since the last
 *   TRACE id STOP                        returns the last lines
 *
 * The first TRACE sets the trace's clock. A node that has restarted carries on from the logical
 * times that follow, which are those of its last event. */
#pragma once

#include "node/session.h"

void trace_command_run(struct session *s, const struct bytes *args, size_t count);
/* Stops recording if nobody has asked for a while. */
void trace_command_on_beat(struct node *n);
void trace_command_stop(struct node *n);
