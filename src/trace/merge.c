/* The causal merge. An event may go next once all that its vector time counts has gone. Events may
 * be missing, since a node that crashes takes its last ones with it. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/vector_clock.h"
#include "trace/trace.h"

static int compare_ids(const struct trace_event *a, const struct trace_event *b)
{
    if (a->node != b->node)
        return a->node - b->node;
    return (event_count(a) > event_count(b)) - (event_count(a) < event_count(b));
}

static int by_id(const void *a, const void *b)
{
    return compare_ids(&(*(struct entry *const *)a)->event, &(*(struct entry *const *)b)->event);
}

struct entry *trace_find(const struct trace *t, int node, uint64_t count)
{
    struct entry wanted = {.event.node = node}, *key = &wanted;
    wanted.event.vector[node] = count;
    struct entry **found = bsearch(&key, t->by_node, t->count, sizeof key, by_id);
    return found ? *found : NULL;
}

static bool blame(const struct trace *t, const struct trace_event *e, const char *why,
                  struct error *err)
{
    return error_set(err, "event %s:%" PRIu64 " %s; are these parts of different traces?",
                     t->names.of[e->node], event_count(e), why);
}

static enum causal_order compare(const struct trace_event *a, const struct trace_event *b)
{
    return vector_compare(a->vector, b->vector, TRACE_NODES_MAX);
}

static bool drop_repeats(struct trace *t, struct error *err)
{
    size_t kept = 0;
    bool valid = true;
    for (size_t i = 0; i < t->count; i++) {
        const struct trace_event *e = &t->entries[i]->event;
        const struct trace_event *last = kept ? &t->entries[kept - 1]->event : NULL;
        if (!last || compare_ids(last, e) != 0) {
            if (last && last->node == e->node && compare(last, e) != CAUSAL_BEFORE)
                valid = blame(t, e, "knows less than the one before it", err);
            t->entries[kept++] = t->entries[i];
            continue;
        }
        if (compare(last, e) != CAUSAL_SAME || last->at_ns != e->at_ns || last->kind != e->kind)
            valid = blame(t, e, "is there twice, and differs", err);
        free(t->entries[i]);
    }
    t->count = kept;
    return valid;
}

static void index_by_node(struct trace *t)
{
    t->by_node = mem_resize(t->by_node, t->count, sizeof *t->by_node);
    memset(t->node_starts, 0, sizeof t->node_starts);
    for (size_t i = 0; i < t->count; i++) {
        t->by_node[i] = t->entries[i];
        t->node_starts[t->entries[i]->event.node + 1]++;
    }
    for (int node = 0; node < TRACE_NODES_MAX; node++)
        t->node_starts[node + 1] += t->node_starts[node];
}

struct merge {
    struct trace *trace;
    size_t next[TRACE_NODES_MAX];
    struct hybrid_time clocks[TRACE_NODES_MAX];
};

static struct entry *head_of(const struct merge *m, int node)
{
    return m->next[node] < m->trace->node_starts[node + 1] ? m->trace->by_node[m->next[node]]
                                                           : NULL;
}

static bool is_ready(const struct merge *m, const struct trace_event *e)
{
    for (int node = 0; node < m->trace->names.count; node++) {
        const struct entry *head = head_of(m, node);
        if (node != e->node && head && event_count(&head->event) <= e->vector[node])
            return false;
    }
    return true;
}

/* Ties go by name, so that the order in which the parts were read makes no difference. */
static bool is_earlier(const struct trace *t, const struct trace_event *a,
                       const struct trace_event *b)
{
    if (a->at_ns != b->at_ns)
        return a->at_ns < b->at_ns;
    return strcmp(t->names.of[a->node], t->names.of[b->node]) < 0;
}

static struct entry *choose(const struct merge *m)
{
    struct entry *best = NULL;
    for (int node = 0; node < m->trace->names.count; node++) {
        struct entry *head = head_of(m, node);
        if (head && (!best || is_earlier(m->trace, &head->event, &best->event)) &&
            is_ready(m, &head->event))
            best = head;
    }
    return best;
}

static void link_message(struct merge *m, struct entry *entry)
{
    const struct trace_event *e = &entry->event;
    struct entry *send = e->kind == EVENT_RECEIVE ? trace_find(m->trace, e->peer, e->number) : NULL;
    if (send && send->event.kind == EVENT_SEND && compare(&send->event, e) == CAUSAL_BEFORE) {
        entry->partner = send;
        send->partner = entry;
        entry->time = hybrid_receive(&m->clocks[e->node], e->at_ns, send->time);
    } else {
        entry->time = hybrid_tick(&m->clocks[e->node], e->at_ns);
    }
}

bool trace_merge(struct trace *t, struct error *err)
{
    if (t->count > 0)
        qsort(t->entries, t->count, sizeof *t->entries, by_id);
    if (!drop_repeats(t, err))
        return false;
    index_by_node(t);
    struct merge m = {.trace = t};
    for (int node = 0; node < TRACE_NODES_MAX; node++) {
        m.next[node] = t->node_starts[node];
        m.clocks[node].physical_ns = INT64_MIN;
    }
    for (size_t i = 0; i < t->count; i++) {
        struct entry *entry = choose(&m);
        if (!entry) {
            memcpy(t->entries, t->by_node, t->count * sizeof *t->entries);
            return error_set(err, "the vector times make some events their own causes");
        }
        m.next[entry->event.node]++;
        link_message(&m, entry);
        entry->place = i;
        t->entries[i] = entry;
    }
    return true;
}
