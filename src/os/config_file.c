#include "os/config_file.h"

#include <ctype.h>
#include <ini.h>
#include <stdio.h>

#include "os/lines.h"

enum { LINE_MAX_BYTES = 16 * 1024 };

struct reading {
    struct lines *lines;
    config_handler *handle;
    void *context;
    struct error *err;
    bool unreadable, refused;
};

static char *next_line(char *text, int capacity, void *context)
{
    struct reading *r = context;
    struct bytes line;
    enum read_result result = lines_next(r->lines, &line, r->err);
    r->unreadable = result == READ_FAILED;
    if (result != READ_OK)
        return NULL;
    if (line.size >= (size_t)capacity)
        r->refused = !error_set(r->err, "a line is limited to %d bytes", capacity - 1);
    else if (strlen(line.data) != line.size)
        r->refused = !error_set(r->err, "this is not plain text; save the file as UTF-8");
    return r->refused ? NULL : memcpy(text, line.data, line.size + 1);
}

static int on_pair(void *context, const char *section, const char *key, const char *value)
{
    (void)section;
    struct reading *r = context;
    char plain[64];
    snprintf(plain, sizeof plain, "%s", key);
    for (char *c = plain; *c; c++)
        *c = *c == '_' ? '-' : (char)tolower((unsigned char)*c);
    r->refused = !r->handle(r->context, plain, value, r->err);
    return !r->refused;
}

/* inih's options are global, and a program that we are part of may have its own. */
static int parse(struct reading *r)
{
    int max_line = ini_max_line;
    bool multiline = ini_allow_multiline, stop = ini_stop_on_first_error;
    char *comments = ini_inline_comment_prefixes;
    ini_max_line = LINE_MAX_BYTES;
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = ";#";
    int bad_line = ini_parse_stream(next_line, r, on_pair, r);
    ini_max_line = max_line;
    ini_allow_multiline = multiline;
    ini_stop_on_first_error = stop;
    ini_inline_comment_prefixes = comments;
    return bad_line;
}

bool config_file_read(const char *path, config_handler *handle, void *context, struct error *err)
{
    struct reading r = {lines_open(path, err), handle, context, err, false, false};
    if (!r.lines)
        return false;
    if (parse(&r) != 0 && !r.refused)
        r.refused = !error_set(err, "expected KEY = VALUE, or a comment that starts with #");
    if (r.refused)
        error_wrap(err, "%s:%ld", lines_name(r.lines), lines_number(r.lines));
    lines_close(r.lines);
    return !r.refused && !r.unreadable;
}
