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
                        const struct grant *first, bool lingering_too, size_t most)
{
    size_t start = out->size, count = 0;
    for (const struct grant *g = first; g && count < most; g = grant_next(first, g)) {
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
    put_holders(out, version, book, table_find(&book->table, name), false, SIZE_MAX);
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

static void put_waiter(struct buffer *out, enum resp_version version, const struct job *job,
                       struct mono_time now)
{
    resp_put_map(out, version, CLAIMANT_FIELDS);
    put_claimant(out, job->op.slots, &job->op.details, mono_since(now, job->arrived));
}

/* Returns how many are waiting, listed or not. */
static size_t put_waiters(struct buffer *out, enum resp_version version, const struct book *book,
                          struct queue *queue)
{
    size_t start = out->size, count = 0;
    if (queue) {
        LIST_EACH (p, &queue->places, struct place, link)
            if (p->job && ++count <= WAITERS_LISTED)
                put_waiter(out, version, p->job, book->host->now);
    }
    resp_insert_array(out, start, count < WAITERS_LISTED ? count : WAITERS_LISTED);
    return count;
}

static void put_first_waiters(struct buffer *out, const struct book *book, struct queue *queue,
                              size_t places)
{
    size_t start = out->size, count = 0;
    if (queue) {
        LIST_EACH (p, &queue->places, struct place, link) {
            if (places-- == 0)
                break;
            if (p->job)
                put_waiter(out, RESP3, p->job, book->host->now);
            count += p->job != NULL;
        }
    }
    resp_insert_array(out, start, count);
}

bool report_summary(struct buffer *out, const struct book *book, struct bytes name, size_t holders,
                    size_t waiters)
{
    const struct grant *any = table_find(&book->table, name);
    struct queue *queue = queues_find(&book->queues, name);
    if (!any && !queue)
        return false;
    resp_put_map(out, RESP3, 5);
    resp_put_string_field(out, "name", name);
    resp_put_int_field(out, "holding", (int64_t)grant_company(any));
    resp_put_int_field(out, "waiting", queue ? (int64_t)queue->count : 0);
    resp_put_text(out, "holders");
    put_holders(out, RESP3, book, any, true, holders);
    resp_put_text(out, "waiters");
    put_first_waiters(out, book, queue, waiters);
    return true;
}

bool report_walk(const struct book *book, const struct walk *walk, uint64_t *position)
{
    const uint64_t end = UINT64_C(1) << POSITION_BITS;
    const struct index *held = walk->waited_only ? &(struct index){0} : &book->table.by_name;
    uint64_t least = *position << (64 - POSITION_BITS);
    *position += end / ((held->count + book->queues.by_name.count) / walk->step_names + 1);
    *position = *position < end ? *position : end;
    uint64_t most = (*position << (64 - POSITION_BITS)) - 1;

    const struct grant *g;
    const struct queue *q;
    for (size_t probe = 0; (g = index_next_between(held, least, most, &probe));)
        walk->visit(walk->context, grant_name(g));
    for (size_t probe = 0; (q = index_next_between(&book->queues.by_name, least, most, &probe));)
        if (walk->waited_only || !table_find(&book->table, queue_name(q)))
            walk->visit(walk->context, queue_name(q));
    return *position == end;
}

struct page {
    const struct book *book;
    enum resp_version version;
    struct bytes prefix;
    struct buffer text;
    size_t count;
};

static void put_lock(void *page, struct bytes name)
{
    struct page *p = page;
    struct buffer *out = &p->text;
    if (name.size < p->prefix.size ||
        !bytes_equal((struct bytes){name.data, p->prefix.size}, p->prefix))
        return;
    struct queue *queue = queues_find(&p->book->queues, name);
    resp_put_map(out, p->version, 4);
    resp_put_string_field(out, "name", name);
    resp_put_text(out, "holders");
    put_holders(out, p->version, p->book, table_find(&p->book->table, name), true, SIZE_MAX);
    resp_put_text(out, "waiters");
    resp_put_int_field(out, "waiting", (int64_t)put_waiters(out, p->version, p->book, queue));
    p->count++;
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
    struct page page = {.book = book, .version = version, .prefix = prefix};
    struct walk walk = {.step_names = STEP_NAMES, .visit = put_lock, .context = &page};
    bool done = false;
    for (int i = 0; i < PAGE_STEPS && !done && page.text.size < PAGE_BYTES; i++)
        done = report_walk(book, &walk, &position);
    resp_put_array(out, 2);
    resp_put_number_string(out, done ? 0 : (int64_t)(tag * end + position));
    resp_put_array(out, page.count);
    buffer_append(out, page.text.data, page.text.size);
    buffer_free(&page.text);
}
