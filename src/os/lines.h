/* Reads a text file line by line, in constant memory. Takes gzip, a BOM, and LF, CRLF or CR. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum { LINES_MAX_LENGTH = 256 * 1024 };

enum read_result { READ_OK, READ_END, READ_FAILED };

struct lines;

/* "-" is standard input. Returns NULL on failure. */
struct lines *lines_open(const char *path, struct error *err);
void lines_close(struct lines *l);

/* `line` has no line ending, is followed by a NUL, and lasts until the next call. A damaged gzip
 * stream fails only after the lines before the damage. Errors name the file. */
enum read_result lines_next(struct lines *l, struct bytes *line, struct error *err);

/* Of the line last read. The first is 1. */
long lines_number(const struct lines *l);
/* Whether reading failed because gzip data ended early, so that nothing is left unread. */
bool lines_cut_short(const struct lines *l);
/* The path, safe to print. */
const char *lines_name(const struct lines *l);
/* How much of the file has been read, from 0 to 1, or -1 if its size is unknown. */
double lines_progress(const struct lines *l);
