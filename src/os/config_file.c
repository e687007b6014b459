/* Not inih: its options are globals, which libbaton would share with the program that links it. */
#include "os/config_file.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "os/lines.h"

enum { LINE_MAX_BYTES = 16 * 1024 };

static char *trim(char *text)
{
    struct bytes kept = text_trim(bytes_of(text));
    text += kept.data - text;
    text[kept.size] = '\0';
    return text;
}

/* Text that is copied from a web page has no-break spaces. */
static void mend_spaces(char *text)
{
    for (char *c = text; (c = strstr(c, "\xc2\xa0"));) {
        *c = ' ';
        memmove(c + 1, c + 2, strlen(c + 2) + 1);
    }
}

/* A # or ; inside a word, as in a URL, is part of the word. */
static void cut_comment(char *text)
{
    for (char *c = text; (c = strpbrk(c, "#;")); c++) {
        if (c == text || isspace((unsigned char)c[-1])) {
            *c = '\0';
            return;
        }
    }
}

/* Quotes count only if one pair is around the whole value. */
static char *take_value(char *text)
{
    char *start = text + strspn(text, " \t");
    char *close = *start == '"' || *start == '\'' ? strchr(start + 1, *start) : NULL;
    const char *after = close ? close + 1 + strspn(close + 1, " \t") : NULL;
    if (after && (!*after || *after == '#' || *after == ';')) {
        *close = '\0';
        return start + 1;
    }
    cut_comment(text);
    return trim(text);
}

static bool read_line(struct bytes line, config_handler *handle, void *context, struct error *err)
{
    char copy[LINE_MAX_BYTES];
    if (line.size >= sizeof copy)
        return error_set(err, "a line is limited to %d bytes", LINE_MAX_BYTES - 1);
    if (strlen(line.data) != line.size)
        return error_set(err, "this is not plain text; save the file as UTF-8");
    mend_spaces(memcpy(copy, line.data, line.size + 1));
    char *text = trim(copy);
    if (*text == '[')
        cut_comment(text);
    if (!*text || strchr("#;", *text) || (*text == '[' && *(strchr(trim(text), '\0') - 1) == ']'))
        return true;
    char *key = strsep(&text, "=:");
    if (!text || strpbrk(key, "#;"))
        return error_set(err, "expected KEY = VALUE, or a comment that starts with #");
    for (char *c = key; *c; c++) /* tolower() would follow the locale of libbaton's host. */
        *c = *c == '_' ? '-' : *c >= 'A' && *c <= 'Z' ? (char)(*c - 'A' + 'a') : *c;
    return handle(context, trim(key), take_value(text), err);
}

bool config_file_read(const char *path, config_handler *handle, void *context, struct error *err)
{
    struct lines *lines = lines_open(path, err);
    if (!lines)
        return false;
    struct bytes line;
    enum read_result result;
    while ((result = lines_next(lines, &line, err)) == READ_OK) {
        if (!read_line(line, handle, context, err)) {
            error_wrap(err, "%s:%ld", lines_name(lines), lines_number(lines));
            break;
        }
    }
    lines_close(lines);
    return result == READ_END;
}

bool config_file_path(const char *file, const char *value, char path[static PATH_MAX],
                      struct error *err)
{
    /* As a relative path, each of these would name a new, empty data directory. */
    static const char *const UNMEANT[] = {"~", "$", "%", "\"", "'", "\u201c", "\u201e", "\u2018"};
    for (size_t i = 0; i < COUNT_OF(UNMEANT); i++)
        if (strncmp(value, UNMEANT[i], strlen(UNMEANT[i])) == 0)
            return error_set(err, "'%s' is not a plain path; write it in full, from /",
                             text_show_string(value).text);
    const char *slash = strrchr(file, '/');
    int directory = slash && *value != '/' ? (int)(slash + 1 - file) : 0;
    return (*value && snprintf(path, PATH_MAX, "%.*s%s", directory, file, value) < PATH_MAX) ||
           error_set(err, "the path is empty or too long");
}
