#include "report/chart.h"

#include <math.h>
#include <stdio.h>

#include "report/svg.h"

enum { PAGE_WIDTH = 960, PANEL_HEIGHT = 330, TITLE_HEIGHT = 36, MAX_TICKS = 40 };
enum { MARGIN_LEFT = 84, MARGIN_RIGHT = 28, MARGIN_TOP = 50, MARGIN_BOTTOM = 50 };

#define CENTRED "text-anchor='middle'"

/* On a logarithmic axis, `low`, `high` and `step` are powers of ten. */
struct axis {
    double low, high, step;
    double from_px, to_px;
    bool log;
};

struct plot {
    struct buffer *out;
    const struct chart_panel *panel;
    struct axis x, y;
};

struct label {
    char text[32];
};

static double scaled(const struct axis *a, double value)
{
    return a->log ? log10(value) : value;
}

static double scaled_to_px(const struct axis *a, double value)
{
    return a->from_px + (value - a->low) / (a->high - a->low) * (a->to_px - a->from_px);
}

static double to_px(const struct axis *a, double value)
{
    return scaled_to_px(a, scaled(a, value));
}

static void include(struct axis *a, const double *values, size_t count)
{
    for (size_t i = 0; values && i < count; i++) {
        double value = scaled(a, values[i]);
        if (isfinite(value)) {
            a->low = fmin(a->low, value);
            a->high = fmax(a->high, value);
        }
    }
}

static double units_per_px(const struct axis *a)
{
    return (a->high - a->low) / fabs(a->to_px - a->from_px);
}

static void widen(struct axis *a, double by)
{
    a->low -= by / 2;
    a->high += by / 2;
}

/* Gives an axis some length, even with no data or a single value. */
static void ensure_length(struct axis *a)
{
    if (a->low > a->high)
        a->low = a->high = 0;
    if (a->high - a->low <= fabs(a->high) * 1e-12)
        widen(a, a->high != 0 ? fabs(a->high) / 5 : 2);
}

static void choose_step(struct axis *a, double least_px)
{
    double least = units_per_px(a) * least_px, power = pow(10, floor(log10(least)));
    double ratio = least / power;
    a->step = a->log ? ceil(least) : power * (ratio > 5 ? 10 : ratio > 2 ? 5 : ratio > 1 ? 2 : 1);
}

static void fit_axes(struct plot *p)
{
    const struct chart_panel *panel = p->panel;
    for (size_t i = 0; i < panel->series_count; i++) {
        const struct chart_series *s = &panel->series[i];
        include(&p->x, s->x, s->count);
        include(&p->y, s->y, s->count);
        include(&p->y, s->y_high, s->count);
    }
    if (panel->category_count > 0) {
        include(&p->x, (double[]){-0.5, (double)panel->category_count - 0.5}, 2);
        include(&p->y, (double[]){0}, 1);
        if (p->y.log) /* Or the shortest bar could have no height. */
            p->y.low -= 0.1;
    }
    ensure_length(&p->x);
    ensure_length(&p->y);
    choose_step(&p->y, 32);
    p->y.low = floor(p->y.low / p->y.step) * p->y.step;
    p->y.high = ceil(p->y.high / p->y.step) * p->y.step;
    if (panel->same_scale) {
        double x = units_per_px(&p->x) * 1.05, y = units_per_px(&p->y), scale = fmax(x, y);
        widen(&p->x, (p->x.high - p->x.low) * (scale / units_per_px(&p->x) - 1));
        widen(&p->y, (p->y.high - p->y.low) * (scale / y - 1));
        choose_step(&p->y, 32);
    }
    choose_step(&p->x, 64);
}

static struct label tick_label(const struct axis *a, double tick)
{
    struct label label;
    /* Adding zero turns -0 into 0. */
    double value = a->log ? pow(10, tick) : tick + 0.0;
    if (a->log || a->step < 1e-6 || fabs(value) >= 1e9)
        snprintf(label.text, sizeof label.text, "%.7g", value);
    else
        snprintf(label.text, sizeof label.text, "%.*f", (int)fmax(0, ceil(-log10(a->step) - 1e-9)),
                 value);
    return label;
}

static void draw_ticks(const struct plot *p, const struct axis *a)
{
    double first = ceil(a->low / a->step - 1e-9);
    for (int i = 0; i < MAX_TICKS && (first + i - 1e-9) * a->step <= a->high; i++) {
        double tick = (first + i) * a->step, px = scaled_to_px(a, tick);
        if (a == &p->x) {
            svg_line(p->out, px, p->y.from_px, px, p->y.to_px, SVG_GRID, "");
            svg_text(p->out, px, p->y.from_px + 17, tick_label(a, tick).text, CENTRED);
        } else {
            svg_line(p->out, p->x.from_px, px, p->x.to_px, px, SVG_GRID, "");
            svg_text(p->out, p->x.from_px - 7, px + 4, tick_label(a, tick).text,
                     "text-anchor='end'");
        }
    }
}

static void draw_frame(const struct plot *p)
{
    const struct chart_panel *panel = p->panel;
    double left = p->x.from_px, right = p->x.to_px, bottom = p->y.from_px, top = p->y.to_px;
    draw_ticks(p, &p->y);
    if (panel->category_count == 0)
        draw_ticks(p, &p->x);
    for (size_t i = 0; i < panel->category_count; i++)
        svg_text(p->out, to_px(&p->x, (double)i), bottom + 17, panel->categories[i], CENTRED);
    svg_rect(p->out, left, top, right - left, bottom - top, "none", "stroke='#999'");
    if (panel->title)
        svg_text(p->out, left, top - 28, panel->title, "font-weight='bold' font-size='13'");
    if (panel->x_label)
        svg_text(p->out, (left + right) / 2, bottom + 36, panel->x_label, CENTRED);
    if (panel->y_label)
        svg_text(p->out, -(top + bottom) / 2, left - MARGIN_LEFT + 18, panel->y_label,
                 CENTRED " transform='rotate(-90)'");
}

static bool is_drawable(const struct plot *p, const struct chart_series *s, size_t i)
{
    return isfinite(s->x[i]) && isfinite(scaled(&p->y, s->y[i])) &&
           (s->kind != CHART_BAND || isfinite(scaled(&p->y, s->y_high[i])));
}

static void add_point(const struct plot *p, char command, double x, double y)
{
    buffer_printf(p->out, "%c%.1f %.1f", command, to_px(&p->x, x), to_px(&p->y, y));
}

/* Adds the points from `first` up to `end` to a path. With round caps, "h0" draws a dot. */
static void add_run(const struct plot *p, const struct chart_series *s, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        add_point(p, i == first || s->kind == CHART_SCATTER ? 'M' : 'L', s->x[i], s->y[i]);
        if (s->kind == CHART_SCATTER || end - first == 1)
            buffer_printf(p->out, "h0");
    }
    for (size_t i = end; s->kind == CHART_BAND && i > first; i--)
        add_point(p, 'L', s->x[i - 1], s->y_high[i - 1]);
}

static void draw_path(const struct plot *p, const struct chart_series *s, const char *colour)
{
    if (s->kind == CHART_BAND)
        buffer_printf(p->out, "<path fill='%s' fill-opacity='0.25' d='", colour);
    else
        buffer_printf(p->out,
                      "<path fill='none' stroke='%s' stroke-width='%s' stroke-linecap='round' "
                      "stroke-linejoin='round' d='",
                      colour,
                      s->kind == CHART_LINE ? "1.5"
                      : s->count > 200      ? "2"
                                            : "6");
    for (size_t first = 0, end = 0; first < s->count; first = ++end) {
        while (end < s->count && is_drawable(p, s, end))
            end++;
        add_run(p, s, first, end);
    }
    buffer_printf(p->out, "'/>\n");
}

static void draw_bars(const struct plot *p, size_t index, const char *colour)
{
    const struct chart_series *s = &p->panel->series[index];
    double width = 0.8 / (double)p->panel->series_count / units_per_px(&p->x);
    double base = p->y.log ? p->y.from_px : to_px(&p->y, 0);
    for (size_t i = 0; i < s->count; i++) {
        double left = to_px(&p->x, (double)i - 0.4) + width * (double)index;
        double top = to_px(&p->y, s->y[i]);
        if (isfinite(top))
            svg_rect(p->out, left, fmin(top, base), width * 0.92, fabs(base - top), colour, "");
    }
}

static void draw_panel(struct buffer *out, const struct chart_panel *panel, double left, double top,
                       double width)
{
    struct plot p = {
        .out = out,
        .panel = panel,
        .x = {INFINITY, -INFINITY, 0, left + MARGIN_LEFT, left + width - MARGIN_RIGHT, false},
        .y = {INFINITY, -INFINITY, 0, top + PANEL_HEIGHT - MARGIN_BOTTOM, top + MARGIN_TOP,
              panel->log_y},
    };
    fit_axes(&p);
    draw_frame(&p);
    double legend_x = p.x.from_px;
    for (size_t i = 0; i < panel->series_count; i++) {
        const struct chart_series *s = &panel->series[i];
        const char *colour = s->colour ? s->colour : svg_colour(i);
        if (s->kind == CHART_BARS)
            draw_bars(&p, i, colour);
        else
            draw_path(&p, s, colour);
        if (s->name) {
            svg_rect(out, legend_x, p.y.to_px - 18, 10, 10, colour,
                     s->kind == CHART_BAND ? "fill-opacity='0.25'" : "");
            svg_text(out, legend_x + 14, p.y.to_px - 9, s->name, "");
            legend_x += svg_text_width(s->name) + 24;
        }
    }
}

void chart_draw(struct buffer *out, const char *title, const struct chart_panel *panels,
                size_t count, size_t columns)
{
    BATON_ASSERT(columns > 0);
    size_t rows = (count + columns - 1) / columns, top = title ? TITLE_HEIGHT : 0;
    double width = (double)PAGE_WIDTH / (double)columns;
    svg_begin(out, PAGE_WIDTH, (double)(top + rows * PANEL_HEIGHT), title ? title : "Chart");
    if (title)
        svg_text(out, PAGE_WIDTH / 2.0, 26, title, CENTRED " font-size='16' font-weight='bold'");
    for (size_t i = 0; i < count; i++) {
        size_t row = i / columns, column = i % columns;
        draw_panel(out, &panels[i], (double)column * width, (double)(top + row * PANEL_HEIGHT),
                   width);
    }
    svg_end(out);
}
