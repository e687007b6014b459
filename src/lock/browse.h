/* One page of the locks in the order of their names. The table keeps no such order, so the page is
 * found by a walk over all of it, in steps so short that grants go on between them. */
#pragma once

#include "ledger/book.h"

enum { BROWSE_ROWS = 25 };

/* Set the first three, and leave the rest zero. */
struct browse {
    struct bytes contains; /* Only names that have this in them. */
    struct bytes after;    /* The page begins with the next name. */
    bool waited_only;

    uint64_t position;
    size_t matches, skipped;          /* In all, and before the page. */
    struct buffer names[BROWSE_ROWS]; /* The least so far, in order. */
    size_t count;
};

/* Returns whether the walk is over. The book may change between calls. */
bool browse_step(struct browse *b, const struct book *book);
/* The pairs of a RESP3 map. It leaves out the locks that have ended since the walk met them. */
void browse_put(struct buffer *out, const struct browse *b, const struct book *book);
void browse_free(struct browse *b);
