/* Not inih: its options are globals, which libbaton would share with the program that links it. */
#include "os/config_file.h"

#include <ctype.h>

#include "os/lines.h"

enum { LINE_MAX_BYTES = 16 * 1024 };

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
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

static bool read_line(struct bytes line, config_handler *handle, void *context, struct error *err)
{
    char copy[LINE_MAX_BYTES];
    if (line.size >= sizeof copy)
        return error_set(err, "a line is limited to %d bytes", LINE_MAX_BYTES - 1);
    if (strlen(line.data) != line.size)
        return error_set(err, "this is not plain text; save the file as UTF-8");
    cut_comment(memcpy(copy, line.data, line.size + 1));
    char *text = trim(copy);
    if (!*text || (*text == '[' && text[strlen(text) - 1] == ']'))
        return true;
    char *key = strsep(&text, "=:");
    if (!text)
        return error_set(err, "expected KEY = VALUE, or a comment that starts with #");
    for (char *c = key; *c; c++) /* tolower() would follow the locale of libbaton's host. */
        *c = *c == '_' ? '-' : *c >= 'A' && *c <= 'Z' ? (char)(*c - 'A' + 'a') : *c;
    return handle(context, trim(key), trim(text), err);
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
