/* What `baton sim compare` has measured, and the forms in which it shows that. */
#pragma once

#include "base/bytes.h"
#include "base/view.h"
#include "sim/compare/compare.h"

enum { FAMILY_MAX = 4 };

/* An algorithm, with the textbook's two formulas for it. */
struct rival {
    const char *name;
    const char *formulas[2];
};

/* The mutex algorithms, or the elections. */
struct family {
    const struct rival *rivals;
    size_t count;
    bool elections;
    struct trial trials[NODES_MAX][FAMILY_MAX]; /* By size, and then by rival. */
    size_t size_count;                          /* 0 if the family is left out. */
};

void compare_print_tables(const struct family *f);
void compare_print_json(const struct family *f);
/* Appends an SVG document. */
void compare_draw(struct buffer *out, const struct family *mutexes, const struct family *elections);
