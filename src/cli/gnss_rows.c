#include "cli/gnss_rows.h"

#include <math.h>
#include <stdio.h>

enum { FLUSH_SIZE = 32 * 1024, MAX_CELL = 64 };

static const int64_t POWERS[] = {1,      10,      100,      1000,      10000,
                                 100000, 1000000, 10000000, 100000000, 1000000000};

static void flush(struct rows *r)
{
    if (r->text.size > 0)
        fwrite(r->text.data, 1, r->text.size, stdout);
    r->text.size = 0;
}

/* Returns where the value goes. */
static char *begin_cell(struct rows *r)
{
    if (r->count == 0 && r->column == 0 && !r->json)
        for (const char *const *name = r->columns; *name; name++)
            buffer_printf(&r->text, "%s%c", *name, name[1] ? ',' : '\n');
    char *out = buffer_reserve(&r->text, 2 * MAX_CELL);
    if (!r->json)
        return out;
    return stpcpy(stpcpy(stpcpy(out, r->column == 0 ? "{\"" : "\""), r->columns[r->column]), "\":");
}

static void end_cell(struct rows *r, char *end)
{
    bool last = !r->columns[++r->column];
    if (last && r->json)
        *end++ = '}';
    *end++ = last ? '\n' : ',';
    r->text.size = (size_t)(end - r->text.data);
    if (!last)
        return;
    r->column = 0;
    r->count++;
    if (r->text.size >= FLUSH_SIZE)
        flush(r);
}

/* At least `whole` digits, then a point and `decimals` more, if there are any. */
static char *put_digits(char *out, uint64_t value, int whole, int decimals)
{
    char digits[MAX_CELL], *end = digits + sizeof digits, *c = end;
    for (int i = 0; i < decimals; i++, value /= 10)
        *--c = (char)('0' + value % 10);
    if (decimals > 0)
        *--c = '.';
    for (; whole > 0 || value > 0; whole--, value /= 10)
        *--c = (char)('0' + value % 10);
    return mempcpy(out, c, (size_t)(end - c));
}

void rows_scaled(struct rows *r, int64_t value, int decimals)
{
    char *out = begin_cell(r);
    if (value < 0)
        *out++ = '-';
    end_cell(r, put_digits(out, value < 0 ? -(uint64_t)value : (uint64_t)value, 1, decimals));
}

void rows_number(struct rows *r, double value, int decimals)
{
    double scaled = value * (double)POWERS[decimals];
    if (fabs(scaled) < 9e18)
        rows_scaled(r, llrint(scaled), decimals);
    else
        end_cell(r, stpcpy(begin_cell(r), r->json ? "null" : ""));
}

static char *put_quote(const struct rows *r, char *out)
{
    *out = '"';
    return out + r->json;
}

void rows_time(struct rows *r, const struct civil_time *utc, int decimals)
{
    const int fields[] = {utc->year, utc->month, utc->day, utc->hour, utc->minute};
    char *out = put_quote(r, begin_cell(r));
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        out = put_digits(out, (uint64_t)fields[i], 2, 0);
        *out++ = "--T::"[i];
    }
    out = put_digits(out, (uint64_t)(utc->ns / POWERS[9 - decimals]), 2, decimals);
    *out++ = 'Z';
    end_cell(r, put_quote(r, out));
}

void rows_word(struct rows *r, const char *word)
{
    end_cell(r, put_quote(r, stpcpy(put_quote(r, begin_cell(r)), word)));
}

void rows_finish(struct rows *r)
{
    flush(r);
    fflush(stdout);
    buffer_free(&r->text);
}
