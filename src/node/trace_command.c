#include "node/trace_command.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "node/recorder.h"

/* Events beyond the limit are lost, which shows as a gap in their numbers. */
enum { UNCOLLECTED_MAX = 4 << 20, FORGOTTEN_MS = 10000 };

struct live_trace {
    struct recorder recorder;
    struct trace_names names;
    struct buffer lines;
    int64_t offset_ns; /* The trace's clock minus this node's. */
    struct mono_time asked;
};

static void keep_event(struct recorder *r, struct trace_event *e)
{
    struct live_trace *t = CONTAINER_OF(r, struct live_trace, recorder);
    if (t->lines.size > UNCOLLECTED_MAX)
        return;
    e->at_ns = r->node->host.now.ns + t->offset_ns;
    trace_put_event(&t->lines, &t->names, e);
    buffer_append(&t->lines, "\n", 1);
}

void trace_command_stop(struct node *n)
{
    if (!n->trace)
        return;
    recorder_detach(&n->trace->recorder);
    buffer_free(&n->trace->lines);
    free(n->trace);
    n->trace = NULL;
}

void trace_command_on_beat(struct node *n)
{
    if (n->trace && host_reached(&n->host, mono_add(n->trace->asked, span_ms(FORGOTTEN_MS))))
        trace_command_stop(n);
}

static bool read_number(struct bytes word, int64_t *number)
{
    return text_to_int(word, number) && *number >= 0 && *number < INT64_MAX / NS_PER_US / 4;
}

static bool start(struct node *n, int64_t id, const struct bytes *args, size_t count)
{
    int64_t clock_us = 0, lamport = 0;
    struct live_trace *t = n->trace = mem_alloc(sizeof *t);
    struct recorder *r = &t->recorder;
    *r = (struct recorder){.trace_id = (uint64_t)id, .names = &t->names, .on_event = keep_event};
    r->self = trace_names_add(r->names, bytes_of(n->host.settings.name));
    recorder_attach(r, n);
    bool resumed = count == 4;
    if (!read_number(args[1], &clock_us) ||
        (resumed && !(read_number(args[2], &lamport) &&
                      trace_take_vector(args[3], &t->names, r->vector, &(struct error){""})))) {
        trace_command_stop(n);
        return false;
    }
    t->offset_ns = clock_us * NS_PER_US - n->host.now.ns;
    r->lamport.time = (uint64_t)lamport;
    if (resumed)
        recorder_note(r, EVENT_UP, "");
    else
        recorder_note(r, EVENT_NOTE, "the trace begins");
    return true;
}

void trace_command_run(struct session *s, const struct bytes *args, size_t count)
{
    struct node *n = s->node;
    struct buffer *out = &s->channel.out;
    int64_t id = 0;
    bool valid = count != 3 && read_number(args[0], &id), stop = bytes_is_word(args[1], "STOP");
    if (!session_may_operate(s)) {
        resp_put_error(out, "NOAUTH a trace shows every client's locks, so it takes the cluster's "
                            "key or a node's certificate");
    } else if (valid && n->host.tap && (!n->trace || n->trace->recorder.trace_id != (uint64_t)id)) {
        resp_put_error(out, "LIMIT another trace is being recorded; one that was abandoned ends "
                            "within 10s");
    } else if (!valid || (!n->trace && !stop && !start(n, id, args, count))) {
        resp_put_error(out, "ERR use TRACE id clock_us [lamport vector], or TRACE id STOP");
    } else if (!n->trace) {
        resp_put_text(out, "");
    } else {
        resp_put_string(out, buffer_bytes(&n->trace->lines));
        n->trace->lines.size = 0;
        n->trace->asked = n->host.now;
        if (stop)
            trace_command_stop(n);
    }
}
