#include "ledger/book.h"

#include "wire/limits.h"

enum { CHUNK_BYTES = 64 * 1024, TAIL_KEPT = 256 * 1024 };

enum record_kind {
    RECORD_MARK,
    RECORD_EPOCH,
    RECORD_GRANT,
    RECORD_RENEW,
    RECORD_REVOKE,
    RECORD_RELEASE,
    RECORD_ENQUEUE,
    RECORD_DEQUEUE,
};

void book_init(struct book *b, struct host *host)
{
    *b = (struct book){.host = host};
    hasher_init(&b->hasher, &host->rng);
    table_init(&b->table, &b->hasher);
    queues_init(&b->queues, &b->hasher);
}

void book_clear(struct book *b)
{
    table_clear(&b->table);
    queues_clear(&b->queues);
    buffer_free(&b->tail);
    b->quarantine_until = (struct mono_time){0};
    b->partial = false;
    b->at = (struct position){0};
    b->end_count = 0;
}

/* Rounded up, so that a lease can only grow on its way to another node. */
static void put_span(struct buffer *out, struct span d)
{
    put_number(out, (uint64_t)span_to_ms_up(d));
}

static struct span take_span(struct reader *in)
{
    return span_ms((int64_t)take_at_most(in, INT64_MAX / NS_PER_MS / 2));
}

static void put_terms(struct buffer *out, const struct terms *t)
{
    put_bytes(out, t->name);
    put_bytes(out, t->id);
    put_bytes(out, t->details);
    put_number(out, t->slots);
    put_number(out, t->token);
    put_number(out, t->ttl_ms);
    put_number(out, t->longest_s);
    put_span(out, t->left);
    put_span(out, t->keep);
    put_span(out, t->age);
    put_number(out, t->state);
}

static void announce(const struct book *b, struct bytes name)
{
    if (b->on_change)
        b->on_change(b->context, name);
}

static struct grant *add(struct book *b, const struct terms *terms)
{
    announce(b, terms->name);
    return table_add(&b->table, b->host->now, terms);
}

static void replay_grant(struct book *b, struct reader *in)
{
    struct terms t = {.name = take_bytes(in, LOCK_NAME_MAX)};
    t.id = take_bytes(in, LOCK_ID_MAX);
    t.details = take_bytes(in, DETAILS_BYTES_MAX);
    t.slots = (unsigned)take_at_most(in, SLOTS_SHARED);
    t.token = take_at_most(in, TOKEN_MAX);
    t.ttl_ms = (unsigned)take_at_most(in, TTL_MAX_MS);
    t.longest_s = (unsigned)take_at_most(in, CEILING_MAX_S);
    t.left = take_span(in);
    t.keep = take_span(in);
    t.age = take_span(in);
    t.state = (enum grant_state)take_at_most(in, GRANT_LINGERING);
    const struct grant *any = table_find(&b->table, t.name);
    if (any && !slots_admit(any->slots, grant_company(any), t.slots))
        reader_fail(in);
    if (!in->failed)
        add(b, &t);
}

static void put_grant_key(struct buffer *out, const struct grant *g)
{
    put_bytes(out, grant_name(g));
    put_number(out, g->token);
}

/* While a copy is arriving the grant may be yet to come, with this record already applied. */
static struct grant *take_grant_key(struct book *b, struct reader *in)
{
    struct grant *any = table_find(&b->table, take_bytes(in, LOCK_NAME_MAX));
    struct grant *g = table_find_token(&b->table, any, take_number(in));
    if (!g && !b->partial)
        reader_fail(in);
    return g;
}

static void put_place(struct buffer *out, const struct place *p)
{
    put_bytes(out, queue_name(p->queue));
    put_bytes(out, place_id(p));
    put_signed(out, p->standing.weight);
    put_number(out, p->standing.stamp);
    put_number(out, p->standing.named);
}

/* The queues come whole with a copy's last chunk. */
static void replay_place(struct book *b, struct reader *in, enum record_kind kind)
{
    struct bytes name = take_bytes(in, LOCK_NAME_MAX);
    struct bytes id = take_bytes(in, LOCK_ID_MAX);
    struct standing standing = {.weight = take_signed(in)};
    standing.stamp = take_number(in);
    standing.named = take_flag(in);
    if (in->failed || b->partial)
        return;
    struct place *p = queues_find_place(&b->queues, queues_find(&b->queues, name), id);
    if (kind == RECORD_ENQUEUE && !p)
        queues_append(&b->queues, name, id, standing);
    else if (kind == RECORD_DEQUEUE && p)
        queues_remove(&b->queues, p);
    else
        reader_fail(in);
}

static void enter_epoch(struct book *b, uint64_t epoch, struct span quarantine)
{
    b->ends[b->end_count++ % EPOCHS_REMEMBERED] = b->at;
    b->at.epoch = epoch;
    b->quarantine_until = host_after(b->host, quarantine);
}

static void revoke(struct book *b, struct grant *g)
{
    announce(b, grant_name(g));
    g->state = GRANT_REVOKED;
}

static void release(struct book *b, struct grant *g, bool unlocked, bool keep)
{
    announce(b, grant_name(g));
    if (unlocked)
        table_note_unlock(&b->table, g->token);
    if (keep)
        table_linger(&b->table, g);
    else
        table_remove(&b->table, g);
}

/* Returns what to pass to end_record(). */
static size_t begin_record(struct book *b, enum record_kind kind)
{
    size_t start = b->tail.size;
    put_number(&b->tail, kind);
    return start;
}

static void end_record(struct book *b, size_t start)
{
    b->at.offset += b->tail.size - start;
}

void book_open_epoch(struct book *b, uint64_t epoch, struct span quarantine)
{
    enter_epoch(b, epoch, quarantine);
    size_t start = begin_record(b, RECORD_EPOCH);
    put_number(&b->tail, epoch);
    put_span(&b->tail, quarantine);
    end_record(b, start);
}

void book_mark(struct book *b)
{
    end_record(b, begin_record(b, RECORD_MARK));
}

struct grant *book_grant(struct book *b, const struct terms *terms)
{
    size_t start = begin_record(b, RECORD_GRANT);
    put_terms(&b->tail, terms);
    end_record(b, start);
    return add(b, terms);
}

void book_renew(struct book *b, struct grant *g, unsigned ttl_ms)
{
    size_t start = begin_record(b, RECORD_RENEW);
    put_grant_key(&b->tail, g);
    put_number(&b->tail, ttl_ms);
    end_record(b, start);
    table_renew(&b->table, g, b->host->now, ttl_ms);
}

void book_revoke(struct book *b, struct grant *g)
{
    size_t start = begin_record(b, RECORD_REVOKE);
    put_grant_key(&b->tail, g);
    end_record(b, start);
    revoke(b, g);
}

void book_release(struct book *b, struct grant *g, bool unlocked, bool keep)
{
    size_t start = begin_record(b, RECORD_RELEASE);
    put_grant_key(&b->tail, g);
    put_number(&b->tail, unlocked);
    put_number(&b->tail, keep);
    end_record(b, start);
    release(b, g, unlocked, keep);
}

struct place *book_enqueue(struct book *b, struct bytes name, struct bytes id,
                           struct standing standing)
{
    struct place *p = queues_append(&b->queues, name, id, standing);
    size_t start = begin_record(b, RECORD_ENQUEUE);
    put_place(&b->tail, p);
    end_record(b, start);
    return p;
}

struct queue *book_dequeue(struct book *b, struct place *p)
{
    size_t start = begin_record(b, RECORD_DEQUEUE);
    put_place(&b->tail, p);
    end_record(b, start);
    return queues_remove(&b->queues, p);
}

static void replay_one(struct book *b, struct reader *in)
{
    enum record_kind kind = (enum record_kind)take_at_most(in, RECORD_DEQUEUE);
    if (kind == RECORD_GRANT) {
        replay_grant(b, in);
    } else if (kind == RECORD_RELEASE) {
        struct grant *g = take_grant_key(b, in);
        bool unlocked = take_flag(in), keep = take_flag(in);
        if (g && !in->failed)
            release(b, g, unlocked, keep);
    } else if (kind == RECORD_RENEW) {
        struct grant *g = take_grant_key(b, in);
        unsigned ttl_ms = (unsigned)take_at_most(in, TTL_MAX_MS);
        if (g && !in->failed)
            table_renew(&b->table, g, b->host->now, ttl_ms);
    } else if (kind == RECORD_REVOKE) {
        struct grant *g = take_grant_key(b, in);
        if (g)
            revoke(b, g);
    } else if (kind == RECORD_ENQUEUE || kind == RECORD_DEQUEUE) {
        replay_place(b, in, kind);
    } else if (kind == RECORD_EPOCH) {
        uint64_t epoch = take_number(in);
        struct span quarantine = take_span(in);
        if (!in->failed)
            enter_epoch(b, epoch, quarantine);
    }
}

void book_replay(struct book *b, struct reader *in)
{
    struct bytes records = in->rest;
    size_t applied = 0;
    while (in->rest.size > 0) {
        replay_one(b, in);
        size_t size = in->failed ? 0 : records.size - in->rest.size - applied;
        b->at.offset += size;
        applied += size;
    }
    buffer_append(&b->tail, records.data, applied);
}

/* A node that went further in an epoch than our line of records did has some that we never had. */
static bool passed_through(const struct book *b, struct position p)
{
    for (size_t i = 0; i < b->end_count && i < EPOCHS_REMEMBERED; i++)
        if (b->ends[i].epoch == p.epoch)
            return p.offset <= b->ends[i].offset;
    return p.epoch == b->at.epoch && p.offset <= b->at.offset;
}

bool book_records_since(const struct book *b, struct position from, struct bytes *records)
{
    if (!passed_through(b, from) || b->at.offset - from.offset > b->tail.size)
        return false;
    *records = bytes_skip(buffer_bytes(&b->tail), b->tail.size - (b->at.offset - from.offset));
    return true;
}

void book_trim(struct book *b, uint64_t offset)
{
    uint64_t first = b->at.offset - b->tail.size;
    if (offset > first && offset <= b->at.offset)
        buffer_consume(&b->tail, offset - first);
    if (b->tail.size == 0 && b->tail.capacity > TAIL_KEPT)
        buffer_free(&b->tail);
}

/* Oldest first, and 0 ends them. */
static void put_unlocks(struct buffer *out, const struct table *t)
{
    size_t count = t->unlock_count;
    for (size_t i = count > UNLOCKS_REMEMBERED ? count - UNLOCKS_REMEMBERED : 0; i < count; i++)
        put_number(out, t->unlocked[i % UNLOCKS_REMEMBERED]);
    put_number(out, 0);
}

bool book_put_chunk(struct book *b, struct cursor *cursor, bool first, struct buffer *out)
{
    put_number(out, first);
    put_number(out, b->at.epoch);
    put_number(out, b->at.offset);
    put_span(out, book_quarantine_left(b));

    const struct grant *g = NULL;
    for (size_t end = out->size + CHUNK_BYTES;
         out->size < end && (g = cursor_next(&b->table, cursor));) {
        struct terms terms = grant_terms(g, b->host->now);
        put_number(out, true);
        put_terms(out, &terms);
    }
    put_number(out, false);

    bool last = !g;
    put_number(out, last);
    if (!last)
        return false;
    put_unlocks(out, &b->table);
    LIST_EACH (q, &b->queues.all, struct queue, link)
        LIST_EACH (p, &q->places, struct place, link)
            put_place(out, p);
    return true;
}

void book_take_chunk(struct book *b, struct reader *in)
{
    bool first = take_flag(in);
    struct position at = {.epoch = take_number(in)};
    at.offset = take_number(in);
    struct span quarantine = take_span(in);
    if (in->failed || (!first && (!b->partial || at.offset != b->at.offset))) {
        reader_fail(in);
        return;
    }
    if (first) {
        book_clear(b);
        b->at = at;
    }
    b->quarantine_until = host_after(b->host, quarantine);
    while (take_flag(in))
        replay_grant(b, in);
    b->partial = !take_flag(in);
    for (uint64_t token; !b->partial && (token = take_number(in));)
        table_note_unlock(&b->table, token);
    while (in->rest.size > 0)
        replay_place(b, in, RECORD_ENQUEUE);
    b->partial |= in->failed;
}
