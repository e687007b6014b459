/* Rows on standard output, as CSV or as one JSON object a line. printf() and a JSON library would
 * take longer to write a fix than the solver takes to find it. */
#pragma once

#include "base/bytes.h"
#include "gnss/gps_time.h"

/* Set the first two members, and leave the rest zero. Then give each row's cells in order. */
struct rows {
    const char *const *columns; /* NULL after the last. */
    bool json;
    long count;
    size_t column;
    struct buffer text;
};

/* `value` is in units of the last decimal. */
void rows_scaled(struct rows *r, int64_t value, int decimals);
/* NAN is an empty cell, or null. */
void rows_number(struct rows *r, double value, int decimals);
/* ISO 8601, in UTC. */
void rows_time(struct rows *r, const struct civil_time *utc, int decimals);
/* A word of ours, which needs no escaping. */
void rows_word(struct rows *r, const char *word);

/* Writes what is left, and frees the buffer. */
void rows_finish(struct rows *r);
