/* Counts of what happened, by name. The names are not copied. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { TALLY_MAX = 128 };

struct tally_row {
    const char *group, *name;
    uint64_t count;
};

struct tally {
    struct tally_row rows[TALLY_MAX];
    size_t count;
};

void tally_add(struct tally *t, const char *group, const char *name, uint64_t count);
void tally_merge(struct tally *into, const struct tally *from);
/* By group, then name. */
void tally_sort(struct tally *t);
