/* Trace files: read, merged, drawn, and written so that they read back the same. */
#include <stdlib.h>

#include "fuzz.h"
#include "trace/diagram.h"

static void check_written(const struct trace *t)
{
    struct buffer text = {0};
    FILE *out = open_memstream(&text.data, &text.size);
    BATON_ASSERT(out);
    trace_write(t, out);
    fclose(out);
    struct trace again = {0};
    struct error err;
    bool valid = trace_read(&again, fuzz_file(1, buffer_bytes(&text)), &err);
    BATON_ASSERT(valid && again.count == t->count);
    for (size_t i = 0; i < t->count; i++) {
        const struct trace_event *a = &t->entries[i]->event, *b = &again.entries[i]->event;
        BATON_ASSERT(a->at_ns == b->at_ns && a->kind == b->kind && a->number == b->number &&
                     bytes_equal(a->text, b->text));
    }
    trace_free(&again);
    free(text.data);
}

void fuzz_input(struct bytes input)
{
    struct trace t = {0};
    struct error err;
    if (trace_read(&t, fuzz_file(0, input), &err) && trace_merge(&t, &err)) {
        struct buffer svg = {0};
        diagram_draw(&svg, &t, &(struct trace_filter){0},
                     (enum clock_label)(input.size % (LABEL_NONE + 1)), &err);
        buffer_free(&svg);
        check_written(&t);
    }
    trace_free(&t);
}
