/* The replies to HOLDERS and LOCKS, and their parts. */
#pragma once

#include "ledger/book.h"
#include "wire/resp.h"

void report_holders(struct buffer *out, enum resp_version version, const struct book *book,
                    struct bytes name);

/* The greatest token among the holders that report_holders() lists, or 0. */
uint64_t report_newest_token(const struct book *book, struct bytes name);

/* One page: the next cursor, and the names with `prefix`. The first and last cursor is 0. A name
 * that is in use from the first page to the last is listed exactly once. */
void report_locks(struct buffer *out, enum resp_version version, const struct book *book,
                  struct bytes prefix, uint64_t cursor);

/* A RESP3 map of a lock, with its first few holders and waiters and the number of each. Only the
 * coordinator can list waiters. Returns false, and writes nothing, if the name is not in use. */
bool report_summary(struct buffer *out, const struct book *book, struct bytes name, size_t holders,
                    size_t waiters);

/* A walk meets each name that is in use from its first step to its last exactly once. */
struct walk {
    bool waited_only;
    size_t step_names; /* About how many one step meets. */
    void (*visit)(void *context, struct bytes name);
    void *context;
};

/* Takes one step from `*position`, which starts at 0. Returns whether that was the last. */
bool report_walk(const struct book *book, const struct walk *walk, uint64_t *position);
