#include "trace/layout.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "report/svg.h"

enum { ROW = 74, TOP = 78, STEP = 17, FLIGHT = 34, LATER = 5, CAPTION_BYTES = 32 };

/* Events closer than this are taken for simultaneous, and may share a column. */
enum { SAME_TIME_NS = 1000 };

struct shown layout_clock_text(const struct layout *l, const struct trace_event *e)
{
    struct shown shown = {""};
    if (l->clock == LABEL_LAMPORT)
        snprintf(shown.text, sizeof shown.text, "%" PRIu64, e->lamport);
    for (int row = 0; l->clock == LABEL_VECTOR && row < l->trace->names.count; row++) {
        size_t used = strlen(shown.text);
        snprintf(shown.text + used, sizeof shown.text - used, "%s%" PRIu64, row ? "," : "",
                 e->vector[l->order[row]]);
    }
    return shown;
}

/* Cut between characters, if it is long or has a NUL. */
static struct bytes brief(struct bytes text)
{
    text.size = strnlen(text.data, text.size);
    if (text.size <= CAPTION_BYTES)
        return text;
    for (text.size = CAPTION_BYTES; text.size > 0 && (text.data[text.size] & 0xc0) == 0x80;)
        text.size--;
    return text;
}

struct shown layout_caption(const struct layout *l, const struct trace_event *e)
{
    struct shown shown = {""};
    struct bytes text = brief(e->text);
    const char *more = text.size < e->text.size ? "..." : "";
    int size = (int)text.size;
    if (e->kind == EVENT_ANSWER)
        snprintf(shown.text, sizeof shown.text, "%s", e->word);
    else if (e->kind == EVENT_ASK)
        snprintf(shown.text, sizeof shown.text, "%s %.*s%s", e->word, size, text.data, more);
    else if (e->kind == EVENT_GRANT)
        snprintf(shown.text, sizeof shown.text, "%.*s%s #%" PRIu64, size, text.data, more,
                 e->number);
    else if (e->kind == EVENT_RELEASE)
        snprintf(shown.text, sizeof shown.text, "unlock %.*s%s", size, text.data, more);
    else if (e->kind == EVENT_FAULT)
        snprintf(shown.text, sizeof shown.text, "%.*s%s", size, text.data, more);
    else if (e->kind == EVENT_VIEW)
        snprintf(shown.text, sizeof shown.text, "view %" PRIu64 ": %s leads", e->number,
                 l->trace->names.of[e->peer]);
    return shown;
}

static int by_name(const void *a, const void *b, void *names)
{
    const struct trace_names *n = names;
    return strverscmp(n->of[*(const int *)a], n->of[*(const int *)b]);
}

static void place_rows(struct layout *l)
{
    const struct trace_names *names = &l->trace->names;
    double widest = 0;
    for (int node = 0; node < names->count; node++) {
        l->order[node] = node;
        widest = fmax(widest, svg_text_width(names->of[node]));
    }
    qsort_r(l->order, (size_t)names->count, sizeof *l->order, by_name, (void *)names);
    for (int row = 0; row < names->count; row++)
        l->y[l->order[row]] = TOP + ROW * row;
    l->left = 26 + widest * 1.2;
    l->top = TOP - 44;
    l->bottom = TOP + ROW * (names->count - 1) + 30;
}

/* How far right things have got. */
struct frontier {
    double dot[TRACE_NODES_MAX], caption[TRACE_NODES_MAX];
    double earlier, all; /* Of events before the present moment, and of all so far. */
    int64_t moment_ns;
};

static double place_event(struct layout *l, struct frontier *f, const struct entry *entry)
{
    const struct trace_event *e = &entry->event;
    if (entry->time.physical_ns >= f->moment_ns + SAME_TIME_NS) {
        f->moment_ns = entry->time.physical_ns;
        f->earlier = f->all;
    }
    double half = fmax(STEP, 0.8 * svg_text_width(layout_clock_text(l, e).text) + 3) / 2;
    double caption = 0.92 * svg_text_width(layout_caption(l, e).text);
    double x = fmax(f->dot[e->node] + half, f->earlier + LATER);
    if (caption > 0)
        x = fmax(x, f->caption[e->node] + 12);
    if (e->kind == EVENT_RECEIVE)
        x = fmax(x, (entry->partner ? l->x[entry->partner->place] : l->left) + FLIGHT);
    if (caption > 0)
        f->caption[e->node] = x + caption;
    f->dot[e->node] = x + half;
    f->all = fmax(f->all, x);
    l->right = fmax(l->right, x + fmax(caption, FLIGHT));
    return x;
}

void layout_make(struct layout *l, const struct trace *t, const struct trace_filter *filter,
                 enum clock_label clock)
{
    *l = (struct layout){.trace = t, .filter = filter, .clock = clock};
    l->x = mem_alloc(t->count * sizeof *l->x);
    l->marks = mem_alloc(t->count * sizeof *l->marks);
    place_rows(l);
    l->right = l->left + 4 * FLIGHT;
    struct frontier f = {.all = l->left + STEP, .moment_ns = INT64_MIN};
    for (int node = 0; node < TRACE_NODES_MAX; node++)
        f.dot[node] = l->left;
    for (size_t i = 0; i < t->count; i++) {
        const struct entry *entry = t->entries[i];
        if (entry->event.kind == EVENT_NOTE || !trace_filter_shows(filter, entry))
            continue;
        l->x[i] = place_event(l, &f, entry);
        l->marks[l->count++] = (struct mark){entry, l->x[i]};
    }
}

void layout_free(struct layout *l)
{
    free(l->x);
    free(l->marks);
}
