/* Draws how the nodes' clocks converge. */
#pragma once

#include "sim/world.h"

struct clock_plot;

/* Reads the clocks at even steps from time 0 to `until`. The world owns the result. */
struct clock_plot *clock_plot_add(struct world *w, struct mono_time until);
/* Appends an SVG document. Returns false if the world has no clocks. */
bool clock_plot_draw(const struct clock_plot *p, struct buffer *out);
