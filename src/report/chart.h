/* Charts as SVG: panels in a grid, each with round ticks, series and a legend. Any text may be
 * NULL. A value that is not finite leaves a gap. */
#pragma once

#include "base/bytes.h"

enum chart_kind { CHART_LINE, CHART_SCATTER, CHART_BAND, CHART_BARS };

struct chart_series {
    enum chart_kind kind;
    const char *name;   /* For the legend. */
    const char *colour; /* NULL: by its place in the panel. */
    size_t count;
    const double *x; /* Bars have none: bar i stands over category i. */
    const double *y;
    const double *y_high; /* A band lies between `y` and this. */
};

struct chart_panel {
    const char *title, *x_label, *y_label;
    const struct chart_series *series; /* Drawn in order, so put bands first. */
    size_t series_count;
    const char *const *categories; /* For bars. */
    size_t category_count;
    bool log_y;
    bool same_scale; /* A unit is as long on x as on y, as on a map. */
};

/* Appends a whole document, with `columns` panels in each row. */
void chart_draw(struct buffer *out, const char *title, const struct chart_panel *panels,
                size_t count, size_t columns);
