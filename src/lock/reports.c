#include "lock/reports.h"

#include "lock/op.h"

/* A cursor is a tag, which tells whose hashes it counts in, and the top bits of a hash. */
enum { POSITION_BITS = 40, TAG_BITS = 20 };
/* So that no page holds up grants for long. */
enum { STEP_NAMES = 32, PAGE_STEPS = 128, PAGE_BYTES = 64 * 1024, WAITERS_LISTED = 1000 };

static void put_claimant(struct buffer *out, unsigned slots, const struct details *d,
                         struct span age)
{
    bool counted = slots != SLOTS_EXCLUSIVE && slots != SLOTS_SHARED;
    resp_put_int_field(out, "age_ms", span_to_ms(age));
    resp_put_text_field(out, "mode", counted ? "slots" : slots ? "shared" : "exclusive");
    resp_put_int_field(out, "slots", counted ? slots : 0);
    resp_put_int_field(out, "weight", d->weight);
    resp_put_string_field(out, "value", d->value);
    resp_put_string_field(out, "owner", d->owner);
    resp_put_string_field(out, "host", d->host);
    resp_put_int_field(out, "pid", d->pid);
    resp_put_string_field(out, "label", d->label);
}

enum { CLAIMANT_FIELDS = 9 };

static void put_holder(struct buffer *out, enum resp_version version, const struct grant *g,
                       struct mono_time now)
{
    static const char *const STATES[] = {"held", "revoked", "lingering"};
    struct terms terms = grant_terms(g, now);
    struct details details = details_of(terms.details);
    resp_put_map(out, version, 4 + CLAIMANT_FIELDS);
    resp_put_int_field(out, "token", (int64_t)terms.token);
    resp_put_int_field(out, "ttl_ms", terms.ttl_ms);
    resp_put_int_field(out, "left_ms", span_to_ms(terms.left));
    resp_put_text_field(out, "state", STATES[terms.state]);
    put_claimant(out, terms.slots, &details, terms.age);
}

static void put_holders(struct buffer *out, enum resp_version version, const struct book *book,
                        const struct grant *first, bool lingering_too)
{
    size_t start = out->size, count = 0;
    for (const struct grant *g = first; g; g = grant_next(first, g)) {
        if (lingering_too || g->state != GRANT_LINGERING) {
            put_holder(out, version, g, book->host->now);
            count++;
        }
    }
    resp_insert_array(out, start, count);
}

void report_holders(struct buffer *out, enum resp_version version, const struct book *book,
                    struct bytes name)
{
    put_holders(out, version, book, table_find(&book->table, name), false);
}

uint64_t report_newest_token(const struct book *book, struct bytes name)
{
    uint64_t newest = 0;
    const struct grant *first = table_find(&book->table, name);
    for (const struct grant *g = first; g; g = grant_next(first, g))
        if (g->state != GRANT_LINGERING && g->token > newest)
            newest = g->token;
    return newest;
}

/* Returns how many are waiting, listed or not. */
static size_t put_waiters(struct buffer *out, enum resp_version version, const struct book *book,
                          struct queue *queue)
{
    size_t start = out->size, count = 0;
    if (queue) {
        LIST_EACH (p, &queue->places, struct place, link) {
            if (!p->job || ++count > WAITERS_LISTED)
                continue;
            resp_put_map(out, version, CLAIMANT_FIELDS);
            put_claimant(out, p->job->op.slots, &p->job->op.details,
                         mono_since(book->host->now, p->job->arrived));
        }
    }
    resp_insert_array(out, start, count < WAITERS_LISTED ? count : WAITERS_LISTED);
    return count;
}

/* Returns whether it was listed. */
static bool put_lock(struct buffer *out, enum resp_version version, const struct book *book,
                     struct bytes name, struct bytes prefix)
{
    if (name.size < prefix.size || !bytes_equal((struct bytes){name.data, prefix.size}, prefix))
        return false;
    const struct grant *any = table_find(&book->table, name);
    struct queue *queue = queues_find(&book->queues, name);
    resp_put_map(out, version, 4);
    resp_put_string_field(out, "name", name);
    resp_put_text(out, "holders");
    put_holders(out, version, book, any, true);
    resp_put_text(out, "waiters");
    resp_put_int_field(out, "waiting", (int64_t)put_waiters(out, version, book, queue));
    return true;
}

static size_t put_range(struct buffer *out, enum resp_version version, const struct book *book,
                        struct bytes prefix, uint64_t least, uint64_t most)
{
    size_t count = 0;
    const struct grant *g;
    const struct queue *q;
    for (size_t probe = 0; (g = index_next_between(&book->table.by_name, least, most, &probe));)
        count += put_lock(out, version, book, grant_name(g), prefix);
    for (size_t probe = 0; (q = index_next_between(&book->queues.by_name, least, most, &probe));)
        if (!table_find(&book->table, queue_name(q)))
            count += put_lock(out, version, book, queue_name(q), prefix);
    return count;
}

void report_locks(struct buffer *out, enum resp_version version, const struct book *book,
                  struct bytes prefix, uint64_t cursor)
{
    const uint64_t end = UINT64_C(1) << POSITION_BITS;
    uint64_t tag = book->host->incarnation >> (64 - TAG_BITS), position = cursor % end;
    if (cursor != 0 && cursor / end != tag) {
        resp_put_error(out, "ERR that cursor is not this coordinator's; start the listing again");
        return;
    }
    uint64_t step =
        end / ((book->table.by_name.count + book->queues.by_name.count) / STEP_NAMES + 1);
    struct buffer page = {0};
    size_t count = 0;
    for (int i = 0; i < PAGE_STEPS && position < end && page.size < PAGE_BYTES; i++) {
        uint64_t next = position + step < end ? position + step : end;
        count += put_range(&page, version, book, prefix, position << (64 - POSITION_BITS),
                           (next << (64 - POSITION_BITS)) - 1);
        position = next;
    }
    resp_put_array(out, 2);
    resp_put_number_string(out, position < end ? (int64_t)(tag * end + position) : 0);
    resp_put_array(out, count);
    buffer_append(out, page.data, page.size);
    buffer_free(&page);
}
