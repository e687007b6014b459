#include "trace/diagram.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "report/svg.h"

#define FAULT_COLOUR "#c1121f"
#define HOLD_COLOUR "#f6c945"
#define HALO "stroke='white' stroke-width='3' paint-order='stroke' "

enum { KINDS_MAX = 64, COLOURS = 7, DOT = 3, TICK_GAP = 84, LEGEND_ROW = 20, LEAST_WIDTH = 520 };

struct canvas {
    struct buffer *out;
    const struct layout *layout;
    const char *kinds[KINDS_MAX]; /* Of messages, as they first appear. */
    size_t kind_count;
};

static size_t kind_of(struct canvas *c, const char *word)
{
    for (size_t i = 0; i < c->kind_count; i++)
        if (strcmp(c->kinds[i], word) == 0)
            return i;
    if (c->kind_count < KINDS_MAX)
        c->kinds[c->kind_count++] = word;
    return c->kind_count - 1;
}

/* It stops just short of the dot that it points to. */
static void draw_arrow(struct canvas *c, double x1, double y1, double x2, double y2, size_t kind)
{
    double length = fmax(1, hypot(x2 - x1, y2 - y1)), dx = (x2 - x1) / length,
           dy = (y2 - y1) / length;
    double tip_x = x2 - dx * DOT, tip_y = y2 - dy * DOT;
    double base_x = tip_x - dx * 8, base_y = tip_y - dy * 8;
    svg_line(c->out, x1, y1, base_x, base_y, svg_colour(kind),
             kind < COLOURS ? "stroke-width='1.3'" : "stroke-width='1.3' stroke-dasharray='5 2'");
    buffer_printf(c->out, "<path d='M%.1f %.1fL%.1f %.1fL%.1f %.1fz' fill='%s'/>\n", tip_x, tip_y,
                  base_x - dy * 3, base_y + dx * 3, base_x + dy * 3, base_y - dx * 3,
                  svg_colour(kind));
}

static void draw_cross(struct canvas *c, double x, double y, const char *colour)
{
    svg_line(c->out, x - 4, y - 4, x + 4, y + 4, colour, "stroke-width='2'");
    svg_line(c->out, x - 4, y + 4, x + 4, y - 4, colour, "stroke-width='2'");
}

/* A message with one end missing is drawn most of the way; if it was lost, it ends in a cross. */
static void draw_message(struct canvas *c, const struct mark *m)
{
    const struct layout *l = c->layout;
    const struct trace_event *e = &m->entry->event;
    const struct entry *partner = m->entry->partner;
    double other_x = partner ? l->x[partner->place] : 0, y = l->y[e->node];
    double short_y = l->y[e->peer] + (l->y[e->peer] > y ? -22 : 22);
    size_t kind = kind_of(c, e->word);
    if (e->kind == EVENT_RECEIVE) {
        draw_arrow(c, other_x ? other_x : m->x - 24, other_x ? l->y[e->peer] : short_y, m->x, y,
                   kind);
    } else if (partner && !other_x) {
        draw_arrow(c, m->x, y, m->x + 24, short_y, kind);
    } else if (!partner) {
        svg_line(c->out, m->x, y, m->x + 24, short_y, svg_colour(kind), "stroke-dasharray='2 2'");
        draw_cross(c, m->x + 24, short_y, svg_colour(kind));
    }
}

static void draw_event(struct canvas *c, const struct mark *m)
{
    const struct layout *l = c->layout;
    const struct trace_event *e = &m->entry->event;
    double y = l->y[e->node];
    bool fault = e->kind == EVENT_FAULT || e->kind == EVENT_DOWN;
    struct buffer line = {0};
    trace_put_event(&line, &l->trace->names, e);
    buffer_printf(c->out, "<g><title>");
    svg_escape(c->out, buffer_bytes(&line));
    buffer_printf(c->out, "</title>");
    buffer_free(&line);
    if (e->kind == EVENT_DOWN)
        draw_cross(c, m->x, y, FAULT_COLOUR);
    else
        svg_circle(c->out, m->x, y, DOT, fault ? FAULT_COLOUR : SVG_INK, "");
    if (l->clock != LABEL_NONE)
        svg_text(c->out, m->x, y + 17, layout_clock_text(l, e).text,
                 HALO "font-size='9' text-anchor='middle' fill='" SVG_MUTED "'");
    struct shown caption = layout_caption(l, e);
    if (caption.text[0])
        svg_text(c->out, m->x - DOT, y - 11, caption.text,
                 fault ? HALO "font-size='11' fill='" FAULT_COLOUR "'" : HALO "font-size='11'");
    buffer_printf(c->out, "</g>\n");
}

/* Where a moment falls: at the first event shown that is no earlier. */
static double x_at(const struct layout *l, int64_t at_ns)
{
    size_t low = 0, high = l->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (l->marks[middle].entry->time.physical_ns < at_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low < l->count ? l->marks[low].x - DOT : l->right;
}

static double x_of(const struct layout *l, const struct entry *entry)
{
    return l->x[entry->place] ? l->x[entry->place] : x_at(l, entry->time.physical_ns);
}

static int by_token(const void *left, const void *right)
{
    const struct entry *a = *(const struct entry *const *)left;
    const struct entry *b = *(const struct entry *const *)right;
    if (a->event.number != b->event.number)
        return a->event.number < b->event.number ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

/* `steps` are the grant, the renewals and the release of one token, in order. */
static void draw_hold(struct canvas *c, const struct entry **steps, size_t count)
{
    const struct layout *l = c->layout;
    const struct entry *first = steps[0];
    double start = x_of(l, first), end = start;
    if (first->event.kind != EVENT_GRANT)
        return;
    for (size_t i = 0; i < count; i++) {
        const struct entry *step = steps[i];
        if (step->event.kind == EVENT_RELEASE) {
            end = fmin(end, x_of(l, step));
            break;
        }
        double expires_ns = (double)step->time.physical_ns + 1e6 * (double)step->event.valid_ms;
        end = fmax(end, x_at(l, (int64_t)fmin(expires_ns, 9e18)));
    }
    if (!l->x[first->place] && end <= start)
        return;
    svg_rect(c->out, start, l->y[first->event.node] - 7, fmax(end - start, DOT), 14, HOLD_COLOUR,
             "rx='3' fill-opacity='0.75'");
}

/* Also those that began before the stretch that is shown. */
static void draw_holds(struct canvas *c)
{
    const struct layout *l = c->layout;
    const struct trace *t = l->trace;
    const struct trace_filter at_any_time = {.lock = l->filter->lock};
    const struct entry **steps = mem_resize(NULL, t->count, sizeof *steps);
    size_t count = 0;
    for (size_t i = 0; i < t->count; i++) {
        enum event_kind kind = t->entries[i]->event.kind;
        if ((kind == EVENT_GRANT || kind == EVENT_RELEASE) &&
            trace_filter_shows(&at_any_time, t->entries[i]))
            steps[count++] = t->entries[i];
    }
    qsort(steps, count, sizeof *steps, by_token);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && steps[end]->event.number == steps[first]->event.number)
            end++;
        draw_hold(c, steps + first, end - first);
    }
    free(steps);
}

static void draw_stretch(struct canvas *c, int node, double from, double to, bool down)
{
    double y = c->layout->y[node];
    svg_line(c->out, from, y, to, y, down ? "#aaa" : SVG_INK, down ? "stroke-dasharray='2 4'" : "");
}

/* A node that was killed cannot say so: it was down from its last event to its next start. */
static void draw_lifeline(struct canvas *c, int node)
{
    const struct layout *l = c->layout;
    const struct trace *t = l->trace;
    double from = l->left;
    bool down = false;
    for (size_t i = t->node_starts[node]; i < t->node_starts[node + 1]; i++) {
        const struct entry *entry = t->by_node[i];
        bool last_before_start =
            i + 1 < t->node_starts[node + 1] && t->by_node[i + 1]->event.kind == EVENT_UP;
        bool down_after = entry->event.kind == EVENT_DOWN || last_before_start ||
                          (down && entry->event.kind != EVENT_UP);
        if (down_after == down)
            continue;
        double x = x_of(l, entry);
        draw_stretch(c, node, from, fmax(from, x), down);
        from = fmax(from, x);
        down = down_after;
    }
    draw_stretch(c, node, from, l->right, down);
    svg_text(c->out, l->left - 10, l->y[node] + 5, t->names.of[node],
             "text-anchor='end' font-size='14' font-weight='bold'");
}

static void draw_times(struct canvas *c)
{
    const struct layout *l = c->layout;
    double last_x = -TICK_GAP;
    char last[32] = "", text[32];
    for (const struct mark *m = l->marks; m < l->marks + l->count; m++) {
        snprintf(text, sizeof text, "%.4f s", (double)m->entry->time.physical_ns / NS_PER_S);
        if (m->x < last_x + TICK_GAP || strcmp(text, last) == 0)
            continue;
        svg_line(c->out, m->x, l->top, m->x, l->bottom, SVG_GRID, "");
        svg_text(c->out, m->x, l->top - 6, text,
                 "text-anchor='middle' font-size='10' fill='" SVG_MUTED "'");
        last_x = m->x;
        memcpy(last, text, sizeof last);
    }
}

/* Returns where it ends. */
static double draw_legend(struct canvas *c, double width)
{
    static const char *const NOTES[] = {
        [LABEL_LAMPORT] =
            "Under each event is its Lamport time. Time runs to the right, not to scale.",
        [LABEL_VECTOR] =
            "Under each event is its vector time. Time runs to the right, not to scale.",
        [LABEL_NONE] = "Time runs to the right, not to scale.",
    };
    double x = 16, y = c->layout->bottom + LEGEND_ROW;
    for (size_t kind = 0; kind < c->kind_count; kind++) {
        double length = 46 + svg_text_width(c->kinds[kind]);
        if (x + length > width) {
            x = 16;
            y += LEGEND_ROW;
        }
        draw_arrow(c, x, y - 4, x + 30, y - 4, kind);
        svg_text(c->out, x + 32, y, c->kinds[kind], "");
        x += length;
    }
    svg_text(c->out, 16, y + LEGEND_ROW, NOTES[c->layout->clock],
             "font-size='11' fill='" SVG_MUTED "'");
    return y + LEGEND_ROW + 12;
}

static void draw(struct buffer *out, const struct layout *l)
{
    struct buffer body = {0};
    struct canvas c = {.out = &body, .layout = l};
    double width = fmax(l->right + 16, LEAST_WIDTH);
    draw_times(&c);
    draw_holds(&c);
    for (int node = 0; node < l->trace->names.count; node++)
        draw_lifeline(&c, node);
    for (const struct mark *m = l->marks; m < l->marks + l->count; m++)
        if (event_is_message(&m->entry->event))
            draw_message(&c, m);
    for (const struct mark *m = l->marks; m < l->marks + l->count; m++)
        draw_event(&c, m);
    svg_begin(out, width, draw_legend(&c, width), "Space-time diagram");
    buffer_append(out, body.data, body.size);
    svg_end(out);
    buffer_free(&body);
}

bool diagram_draw(struct buffer *out, const struct trace *t, const struct trace_filter *filter,
                  enum clock_label clock, struct error *err)
{
    struct layout l;
    layout_make(&l, t, filter, clock);
    bool fits = l.count <= DIAGRAM_EVENTS_MAX ||
                error_set(err,
                          "%zu events are too many for a diagram, which has room for %d; choose "
                          "some with --lock, --kind, --since or --until",
                          l.count, DIAGRAM_EVENTS_MAX);
    if (fits)
        draw(out, &l);
    layout_free(&l);
    return fits;
}
