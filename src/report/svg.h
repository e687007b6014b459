/* Writes SVG into a buffer. Units are pixels, and y grows downwards. Text is escaped. Colours and
 * `style` (extra attributes, such as "text-anchor='end'", or "") are ours, and go in as they are.
 */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define SVG_INK "#222"
#define SVG_MUTED "#666"
#define SVG_GRID "#e4e4e4"

enum { SVG_FONT_SIZE = 12 };

/* Colours that colour-blind readers can tell apart. They repeat after seven. */
const char *svg_colour(size_t index);

/* `title` is the document's name, and is not drawn. */
void svg_begin(struct buffer *out, double width, double height, const char *title);
void svg_end(struct buffer *out);

void svg_line(struct buffer *out, double x1, double y1, double x2, double y2, const char *colour,
              const char *style);
void svg_rect(struct buffer *out, double x, double y, double width, double height,
              const char *colour, const char *style);
void svg_circle(struct buffer *out, double x, double y, double radius, const char *colour,
                const char *style);
/* `y` is the baseline. */
void svg_text(struct buffer *out, double x, double y, const char *text, const char *style);
/* A generous guess, since the viewer chooses the font. */
double svg_text_width(const char *text);

/* Appends `text` for use in XML or HTML, between tags or in a quoted attribute. */
void svg_escape(struct buffer *out, struct bytes text);

bool svg_save(const struct buffer *svg, const char *path, struct error *err);
