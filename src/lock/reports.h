/* The replies to HOLDERS and LOCKS. */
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
