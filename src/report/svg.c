#include "report/svg.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"

const char *svg_colour(size_t index)
{
    static const char *const OKABE_ITO[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                            "#e69f00", "#56b4e9", "#444444"};
    return OKABE_ITO[index % COUNT_OF(OKABE_ITO)];
}

void svg_escape(struct buffer *out, struct bytes text)
{
    /* XML has no way at all to write most controls, or invalid UTF-8. */
    struct buffer printable = {0};
    text_escape(&printable, text);
    for (const char *c = printable.data; *c; c++) {
        if (strchr("<>&'\"", *c))
            buffer_printf(out, "&#%d;", *c);
        else
            buffer_append(out, c, 1);
    }
    *buffer_reserve(out, 1) = '\0';
    buffer_free(&printable);
}

void svg_begin(struct buffer *out, double width, double height, const char *title)
{
    buffer_printf(out,
                  "<svg xmlns='http://www.w3.org/2000/svg' width='%.0f' height='%.0f' "
                  "viewBox='0 0 %.0f %.0f' font-family='sans-serif' font-size='%d' fill='" SVG_INK
                  "' role='img'>\n<title>",
                  width, height, width, height, SVG_FONT_SIZE);
    svg_escape(out, bytes_of(title));
    buffer_printf(out, "</title>\n");
    svg_rect(out, 0, 0, width, height, "white", "");
}

void svg_end(struct buffer *out)
{
    buffer_printf(out, "</svg>\n");
}

void svg_line(struct buffer *out, double x1, double y1, double x2, double y2, const char *colour,
              const char *style)
{
    buffer_printf(out, "<line x1='%.1f' y1='%.1f' x2='%.1f' y2='%.1f' stroke='%s' %s/>\n", x1, y1,
                  x2, y2, colour, style);
}

void svg_rect(struct buffer *out, double x, double y, double width, double height,
              const char *colour, const char *style)
{
    buffer_printf(out, "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s' %s/>\n", x, y,
                  width, height, colour, style);
}

void svg_circle(struct buffer *out, double x, double y, double radius, const char *colour,
                const char *style)
{
    buffer_printf(out, "<circle cx='%.1f' cy='%.1f' r='%.1f' fill='%s' %s/>\n", x, y, radius,
                  colour, style);
}

void svg_text(struct buffer *out, double x, double y, const char *text, const char *style)
{
    buffer_printf(out, "<text x='%.1f' y='%.1f' %s>", x, y, style);
    svg_escape(out, bytes_of(text));
    buffer_printf(out, "</text>\n");
}

double svg_text_width(const char *text)
{
    return 0.6 * SVG_FONT_SIZE * (double)strlen(text);
}

bool svg_save(const struct buffer *svg, const char *path, struct error *err)
{
    FILE *file = fopen(path, "we");
    if (file) {
        bool written = fwrite(svg->data, 1, svg->size, file) == svg->size;
        if (fclose(file) == 0 && written)
            return true;
    }
    return error_set(err, "cannot write %s: %s", text_show_string(path).text, strerror(errno));
}
