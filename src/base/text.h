/* Reading what people type, and showing their text without letting it act. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/units.h"

/* Without the white space at its ends. */
struct bytes text_trim(struct bytes text);

/* A whole decimal number and nothing else. */
bool text_to_int(struct bytes text, int64_t *value);
bool text_parse_int(const char *text, int64_t min, int64_t max, int64_t *value, struct error *err);

/* "500ms", "10s", "2m", "1h", "20us", "5ns", or a number of seconds. Fractions are allowed. */
bool text_parse_span(const char *text, struct span *value, struct error *err);
bool text_parse_signed_span(const char *text, struct span *value, struct error *err);

/* Appends `text`, with backslashes, controls and invalid UTF-8 as \\ and \xNN. Ends in a NUL. */
void text_escape(struct buffer *out, struct bytes text);

/* Escaped, and cut short with "..." if long: for use in one message, as `text_show(name).text`. */
struct shown {
    char text[160];
};
struct shown text_show(struct bytes text);
struct shown text_show_string(const char *text);

/* "1.5s", "250ms", "12us": three figures, in the largest unit that fits. */
struct shown text_show_span(struct span d);
