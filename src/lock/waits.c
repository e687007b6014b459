#include "lock/waits.h"

#include <stdlib.h>

#include "base/memory.h"
#include "lock/reports.h"

/* More than this makes a graph that nobody can read, and a reply that holds up others. */
enum { QUEUES_LISTED = 12, CLAIMANTS_IN_A_QUEUE = 4, QUEUES_BYTES = 32 * 1024 };
enum { CLAIMANTS_OF_THE_NAMED = 25 };

void past_deadlocks_add(struct past_deadlocks *p, struct mono_time now, const char *cycle)
{
    size_t at = p->count++ % DEADLOCKS_REMEMBERED;
    free(p->ring[at].cycle);
    p->ring[at].cycle = mem_strdup(cycle);
    p->ring[at].at = now;
}

void past_deadlocks_free(struct past_deadlocks *p)
{
    for (size_t i = 0; i < DEADLOCKS_REMEMBERED; i++)
        free(p->ring[i].cycle);
}

static void put_deadlocks(struct buffer *out, const struct past_deadlocks *p, struct mono_time now)
{
    size_t count = p->count < DEADLOCKS_REMEMBERED ? p->count : DEADLOCKS_REMEMBERED;
    resp_put_array(out, count);
    for (size_t i = 1; i <= count; i++) {
        size_t at = (p->count - i) % DEADLOCKS_REMEMBERED;
        resp_put_map(out, RESP3, 2);
        resp_put_int_field(out, "age_ms", span_to_ms(mono_since(now, p->ring[at].at)));
        resp_put_text_field(out, "cycle", p->ring[at].cycle);
    }
}

static void put_queues(struct buffer *out, const struct book *book)
{
    size_t start = out->size, count = 0;
    LIST_EACH (q, &book->queues.all, struct queue, link) {
        if (count == QUEUES_LISTED || out->size - start > QUEUES_BYTES)
            break;
        count +=
            report_summary(out, book, queue_name(q), CLAIMANTS_IN_A_QUEUE, CLAIMANTS_IN_A_QUEUE);
    }
    resp_insert_array(out, start, count);
}

void waits_put(struct buffer *out, const struct book *book, const struct past_deadlocks *deadlocks,
               uint64_t grants, struct bytes name)
{
    resp_put_map(out, RESP3, 6);
    resp_put_text_field(out, "coordinator", book->host->settings.name);
    resp_put_int_field(out, "grants", (int64_t)grants);
    resp_put_int_field(out, "queue_count", (int64_t)book->queues.by_name.count);
    resp_put_text(out, "queues");
    put_queues(out, book);
    resp_put_text(out, "deadlocks");
    put_deadlocks(out, deadlocks, book->host->now);
    resp_put_text(out, "named");
    if (!report_summary(out, book, name, CLAIMANTS_OF_THE_NAMED, CLAIMANTS_OF_THE_NAMED))
        resp_put_nil(out, RESP3);
}
