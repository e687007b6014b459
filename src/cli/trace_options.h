/* The options that save, filter and draw a trace, for every subcommand that has one. */
#pragma once

#include "cli/cli.h"
#include "trace/diagram.h"

enum {
    OPTION_TRACE_OUT = 512,
    OPTION_TRACE_SVG,
    OPTION_TRACE_LOCK,
    OPTION_TRACE_KIND,
    OPTION_TRACE_SINCE,
    OPTION_TRACE_UNTIL,
    OPTION_TRACE_CLOCK,
};

/* clang-format off */
#define TRACE_OPTIONS                                       \
    {"out", required_argument, NULL, OPTION_TRACE_OUT},     \
    {"svg", required_argument, NULL, OPTION_TRACE_SVG},     \
    {"lock", required_argument, NULL, OPTION_TRACE_LOCK},   \
    {"kind", required_argument, NULL, OPTION_TRACE_KIND},   \
    {"since", required_argument, NULL, OPTION_TRACE_SINCE}, \
    {"until", required_argument, NULL, OPTION_TRACE_UNTIL}, \
    {"clock", required_argument, NULL, OPTION_TRACE_CLOCK}
/* clang-format on */

#define HELP_TRACE                                                                              \
    "      --out FILE           save the whole trace\n"                                         \
    "      --svg FILE           draw a space-time diagram\n"                                    \
    "      --lock NAME          show only this lock, and the messages about it\n"               \
    "      --kind LIST          show only these kinds of message, or 'all' or 'none'\n"         \
    "                           (default: all but heartbeat, raft and time)\n"                  \
    "      --since, --until T   show only this stretch of the trace\n"                          \
    "      --clock NAME         under each event of the diagram: lamport (default), vector or " \
    "none\n"

struct trace_options {
    const char *out, *svg;
    struct trace_filter filter;
    enum clock_label clock;
};

/* Does nothing if the option is not one of these. */
void trace_options_take(struct trace_options *o, int option, const char *value);

static inline bool trace_options_save(const struct trace_options *o)
{
    return o->out || o->svg;
}

/* Merges the trace, and writes the files that were asked for. Returns an exit status. */
int trace_options_finish(const struct trace_options *o, struct trace *t);
