#include "wire/resp.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

enum { COUNT_MAX = 1 << 30 };

struct bytes resp_decimal(char digits[static RESP_DIGITS_MAX], int64_t number)
{
    char *start = digits + RESP_DIGITS_MAX;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--start = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--start = '-';
    return (struct bytes){start, (size_t)(digits + RESP_DIGITS_MAX - start)};
}

static void put_line(struct buffer *out, char type, struct bytes text)
{
    char *line = buffer_reserve(out, text.size + 3);
    line[0] = type;
    memcpy(line + 1, text.data, text.size);
    line[text.size + 1] = '\r';
    line[text.size + 2] = '\n';
    out->size += text.size + 3;
}

static void put_number(struct buffer *out, char type, int64_t number)
{
    char digits[RESP_DIGITS_MAX];
    put_line(out, type, resp_decimal(digits, number));
}

void resp_put_array(struct buffer *out, size_t count)
{
    put_number(out, '*', (int64_t)count);
}

void resp_put_map(struct buffer *out, enum resp_version version, size_t pairs)
{
    if (version == RESP3)
        put_number(out, '%', (int64_t)pairs);
    else
        resp_put_array(out, 2 * pairs);
}

/* Moves what lies from `end` on to `start`. */
static void move_header(struct buffer *out, size_t start, size_t end)
{
    char header[RESP_DIGITS_MAX + 3];
    size_t size = out->size - end;
    memcpy(header, out->data + end, size);
    memmove(out->data + start + size, out->data + start, end - start);
    memcpy(out->data + start, header, size);
}

void resp_insert_array(struct buffer *out, size_t start, size_t count)
{
    size_t end = out->size;
    resp_put_array(out, count);
    move_header(out, start, end);
}

void resp_insert_map(struct buffer *out, size_t start, enum resp_version version)
{
    size_t end = out->size, values = 0;
    struct bytes rest = bytes_skip(buffer_bytes(out), start), value;
    while (resp_take_value(&rest, &value) == RESP_OK)
        values++;
    BATON_ASSERT(rest.size == 0 && values % 2 == 0);
    resp_put_map(out, version, values / 2);
    move_header(out, start, end);
}

void resp_put_string(struct buffer *out, struct bytes text)
{
    put_number(out, '$', (int64_t)text.size);
    buffer_append(out, text.data, text.size);
    buffer_append(out, "\r\n", 2);
}

void resp_put_text(struct buffer *out, const char *text)
{
    resp_put_string(out, bytes_of(text));
}

void resp_put_number_string(struct buffer *out, int64_t number)
{
    char digits[RESP_DIGITS_MAX];
    resp_put_string(out, resp_decimal(digits, number));
}

void resp_put_int(struct buffer *out, int64_t number)
{
    put_number(out, ':', number);
}

void resp_put_nil(struct buffer *out, enum resp_version version)
{
    if (version == RESP3)
        put_line(out, '_', bytes_of(""));
    else
        put_number(out, '*', -1);
}

void resp_put_status(struct buffer *out, const char *word)
{
    put_line(out, '+', bytes_of(word));
}

void resp_put_string_field(struct buffer *out, const char *key, struct bytes text)
{
    resp_put_text(out, key);
    resp_put_string(out, text);
}

void resp_put_text_field(struct buffer *out, const char *key, const char *text)
{
    resp_put_string_field(out, key, bytes_of(text));
}

void resp_put_int_field(struct buffer *out, const char *key, int64_t number)
{
    resp_put_text(out, key);
    resp_put_int(out, number);
}

void resp_put_error(struct buffer *out, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    put_line(out, '-', (struct bytes){text, strcspn(text, "\r\n")});
}

static enum resp_result take_string(struct bytes *rest, struct resp_item *item)
{
    size_t size = (size_t)item->number;
    if (rest->size < size + 2)
        return RESP_INCOMPLETE;
    if (rest->data[size] != '\r' || rest->data[size + 1] != '\n')
        return RESP_MALFORMED;
    item->text = (struct bytes){rest->data, size};
    *rest = bytes_skip(*rest, size + 2);
    return RESP_OK;
}

/* For the types whose first line is a count. */
static enum resp_result take_counted(char type, struct bytes *rest, struct resp_item *item)
{
    if (!text_to_int(item->text, &item->number) || item->number < -1 || item->number > COUNT_MAX)
        return RESP_MALFORMED;
    item->kind = item->number < 0 ? RESP_NIL : type == '$' ? RESP_STRING : RESP_ARRAY;
    if (type == '%')
        item->number *= 2;
    return item->kind == RESP_STRING ? take_string(rest, item) : RESP_OK;
}

enum resp_result resp_take(struct bytes *in, struct resp_item *item)
{
    const char *end = in->size ? memchr(in->data, '\n', in->size) : NULL;
    if (!end)
        return RESP_INCOMPLETE;
    size_t length = (size_t)(end - in->data);
    if (length < 2 || end[-1] != '\r')
        return RESP_MALFORMED;

    struct bytes rest = bytes_skip(*in, length + 1);
    enum resp_result result = RESP_OK;
    *item = (struct resp_item){.text = {in->data + 1, length - 2}};
    switch (in->data[0]) {
    case '$':
    case '*':
    case '%':
        result = take_counted(in->data[0], &rest, item);
        break;
    case ':':
        item->kind = RESP_INT;
        result = text_to_int(item->text, &item->number) ? RESP_OK : RESP_MALFORMED;
        break;
    case '+':
        item->kind = RESP_STATUS;
        break;
    case '-':
        item->kind = RESP_ERROR;
        break;
    case '_':
        item->kind = RESP_NIL;
        break;
    default:
        return RESP_MALFORMED;
    }
    if (result == RESP_OK)
        *in = rest;
    return result;
}

enum resp_result resp_skip(struct bytes *in, int64_t *wanted)
{
    while (*wanted > 0) {
        struct resp_item item;
        enum resp_result result = resp_take(in, &item);
        if (result != RESP_OK)
            return result;
        *wanted += (item.kind == RESP_ARRAY ? item.number : 0) - 1;
    }
    return RESP_OK;
}

enum resp_result resp_take_value(struct bytes *in, struct bytes *value)
{
    struct bytes rest = *in;
    enum resp_result result = resp_skip(&rest, &(int64_t){1});
    if (result != RESP_OK)
        return result;
    *value = (struct bytes){in->data, in->size - rest.size};
    *in = rest;
    return RESP_OK;
}

bool resp_find(struct bytes map, const char *key, struct bytes *value)
{
    struct resp_item header, name;
    if (resp_take(&map, &header) != RESP_OK || header.kind != RESP_ARRAY)
        return false;
    for (int64_t i = 0; i < header.number / 2; i++) {
        if (resp_take(&map, &name) != RESP_OK || resp_take_value(&map, value) != RESP_OK)
            return false;
        if (bytes_equal(name.text, bytes_of(key)))
            return true;
    }
    return false;
}
