#include "sim/tally.h"

#include <stdlib.h>
#include <string.h>

#include "base/check.h"

static int compare(const void *left, const void *right)
{
    const struct tally_row *a = left, *b = right;
    int order = strcmp(a->group, b->group);
    return order ? order : strcmp(a->name, b->name);
}

void tally_add(struct tally *t, const char *group, const char *name, uint64_t count)
{
    struct tally_row row = {group, name, count};
    for (size_t i = 0; i < t->count; i++) {
        if (t->rows[i].name[0] == name[0] && compare(&t->rows[i], &row) == 0) {
            t->rows[i].count += count;
            return;
        }
    }
    BATON_ASSERT(t->count < TALLY_MAX);
    t->rows[t->count++] = row;
}

void tally_merge(struct tally *into, const struct tally *from)
{
    for (size_t i = 0; i < from->count; i++)
        tally_add(into, from->rows[i].group, from->rows[i].name, from->rows[i].count);
}

void tally_sort(struct tally *t)
{
    qsort(t->rows, t->count, sizeof *t->rows, compare);
}
