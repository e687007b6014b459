/* Streams the rows of a CSV file, as people and spreadsheets save it: with commas, semicolons or
 * tabs, with titles above the header, with empty rows, totals and # comments, and with the columns
 * in any order. Errors name the file, the line and the column. */
#pragma once

#include <stdint.h>

#include "os/lines.h"

enum { TABLE_MAX_COLUMNS = 16 };

struct table_column {
    /* Alternatives are separated by "|". Only letters and digits count, in any case, so "x_m"
     * also matches "X (m)". */
    const char *names;
    bool optional;
};

struct table;

/* Reads up to the header. `columns` must outlive the table, and needs one that is not optional;
 * below, `column` is an index into it. Returns NULL on failure. */
struct table *table_open(const char *path, const struct table_column *columns, size_t count,
                         struct error *err);
void table_close(struct table *t);

bool table_has(const struct table *t, size_t column);
enum read_result table_next(struct table *t, struct error *err);

/* The cell, without the spaces around it: "" if there is none. Lasts until the next row. */
const char *table_text(const struct table *t, size_t column);
bool table_int(const struct table *t, size_t column, int64_t *value, struct error *err);
/* A finite number. A decimal comma is taken where it cannot be a thousands separator. */
bool table_number(struct table *t, size_t column, double *value, struct error *err);
/* The same, with the digits for a Unix time to the nanosecond. */
bool table_precise_number(struct table *t, size_t column, long double *value, struct error *err);

/* Puts "FILE:LINE: " of the present row before `err`, and returns false. */
bool table_blame(const struct table *t, struct error *err);
