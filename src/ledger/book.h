/* One node's copy of the ledger, and the records that change it.
 *
 * Records form one stream across views, and a record's number is its offset in that stream. The
 * coordinator changes its book only through the functions here, each of which also writes the
 * record; the other nodes replay those. */
#pragma once

#include "cluster/host.h"
#include "ledger/queues.h"
#include "ledger/table.h"

enum { EPOCHS_REMEMBERED = 8 };

struct position {
    uint64_t epoch, offset;
};

struct book {
    struct host *host;
    struct hasher hasher;
    struct table table;
    struct queues queues;
    struct mono_time quarantine_until;
    bool partial; /* A copy is still arriving. */
    /* Told of a name whose holders are about to change. It must leave the book alone. */
    void (*on_change)(void *context, struct bytes name);
    void *context;

    struct position at;
    struct buffer tail; /* The last records, ending at `at`: those that some node may lack. */
    struct position ends[EPOCHS_REMEMBERED]; /* Where the latest earlier epochs ended. */
    size_t end_count;
};

void book_init(struct book *b, struct host *host);
/* Back to the empty book at position (0, 0). This also frees it. */
void book_clear(struct book *b);

static inline struct span book_quarantine_left(const struct book *b)
{
    return mono_since(mono_max(b->quarantine_until, b->host->now), b->host->now);
}

void book_open_epoch(struct book *b, uint64_t epoch, struct span quarantine);
/* A record that changes nothing, for members to acknowledge. */
void book_mark(struct book *b);
struct grant *book_grant(struct book *b, const struct terms *terms);
void book_renew(struct book *b, struct grant *g, unsigned ttl_ms);
void book_revoke(struct book *b, struct grant *g);
/* Ends the grant, or leaves it lingering for the rest of its ATLEAST if `keep`. */
void book_release(struct book *b, struct grant *g, bool unlocked, bool keep);
struct place *book_enqueue(struct book *b, struct bytes name, struct bytes id,
                           struct standing standing);
/* Returns what queues_remove() does. */
struct queue *book_dequeue(struct book *b, struct place *p);

/* Applies the records that follow `at`. Fails `in` if they do not fit this book. */
void book_replay(struct book *b, struct reader *in);

/* Gives the records that bring a book at `from` up to this one, if they are all still here. */
bool book_records_since(const struct book *b, struct position from, struct bytes *records);
/* Forgets the records before `offset`. */
void book_trim(struct book *b, uint64_t offset);

/* A copy in chunks. The records written between two chunks must be replayed between them.
 * book_put_chunk() returns whether that was the last. */
bool book_put_chunk(struct book *b, struct cursor *cursor, bool first, struct buffer *out);
void book_take_chunk(struct book *b, struct reader *in);
