#include "lock/browse.h"

#include "lock/reports.h"

enum { STEP_NAMES = 1024, HOLDERS_IN_A_ROW = 3 };

static bool precedes(struct bytes a, struct bytes b)
{
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order < 0 : a.size < b.size;
}

static void keep(struct browse *b, struct bytes name)
{
    b->count += b->count < BROWSE_ROWS;
    size_t at = b->count - 1;
    struct buffer room = b->names[at];
    for (; at > 0 && precedes(name, buffer_bytes(&b->names[at - 1])); at--)
        b->names[at] = b->names[at - 1];
    room.size = 0;
    buffer_append(&room, name.data, name.size);
    b->names[at] = room;
}

static void consider(void *browse, struct bytes name)
{
    struct browse *b = browse;
    if (b->contains.size > 0 && !memmem(name.data, name.size, b->contains.data, b->contains.size))
        return;
    b->matches++;
    if (!precedes(b->after, name))
        b->skipped++;
    else if (b->count < BROWSE_ROWS || precedes(name, buffer_bytes(&b->names[BROWSE_ROWS - 1])))
        keep(b, name);
}

bool browse_step(struct browse *b, const struct book *book)
{
    struct walk walk = {b->waited_only, STEP_NAMES, consider, b};
    return report_walk(book, &walk, &b->position);
}

void browse_put(struct buffer *out, const struct browse *b, const struct book *book)
{
    resp_put_int_field(out, "matches", (int64_t)b->matches);
    resp_put_int_field(out, "skipped", (int64_t)b->skipped);
    if (b->skipped + b->count < b->matches)
        resp_put_string_field(out, "next", buffer_bytes(&b->names[b->count - 1]));
    resp_put_text(out, "locks");
    size_t start = out->size, count = 0;
    for (size_t i = 0; i < b->count; i++)
        count += report_summary(out, book, buffer_bytes(&b->names[i]), HOLDERS_IN_A_ROW, 0);
    resp_insert_array(out, start, count);
}

void browse_free(struct browse *b)
{
    for (size_t i = 0; i < BROWSE_ROWS; i++)
        buffer_free(&b->names[i]);
}
