/* The encoding of peer messages and of the data file: LEB128 numbers and counted bytes. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"

static inline void put_number(struct buffer *out, uint64_t number)
{
    char *start = buffer_reserve(out, 10), *end = start;
    for (; number >= 0x80; number >>= 7)
        *end++ = (char)(number | 0x80);
    *end++ = (char)number;
    out->size += (size_t)(end - start);
}

static inline void put_signed(struct buffer *out, int64_t number)
{
    put_number(out, number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1);
}

static inline void put_bytes(struct buffer *out, struct bytes b)
{
    put_number(out, b.size);
    buffer_append(out, b.data, b.size);
}

static inline void put_text(struct buffer *out, const char *text)
{
    put_bytes(out, bytes_of(text));
}

/* After a bad or missing field every read gives zero, so check `failed` once, before acting. */
struct reader {
    struct bytes rest;
    bool failed;
};

static inline uint64_t reader_fail(struct reader *in)
{
    *in = (struct reader){.rest = {"", 0}, .failed = true};
    return 0;
}

static inline uint64_t take_number(struct reader *in)
{
    uint64_t number = 0;
    for (size_t i = 0; i < in->rest.size && i < 10; i++) {
        unsigned char byte = (unsigned char)in->rest.data[i];
        number |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            in->rest = bytes_skip(in->rest, i + 1);
            return number;
        }
    }
    return reader_fail(in);
}

static inline uint64_t take_at_most(struct reader *in, uint64_t most)
{
    uint64_t number = take_number(in);
    return number <= most ? number : reader_fail(in);
}

static inline bool take_flag(struct reader *in)
{
    return take_at_most(in, 1);
}

static inline int64_t take_signed(struct reader *in)
{
    uint64_t number = take_number(in);
    return (int64_t)(number & 1 ? ~(number >> 1) : number >> 1);
}

/* The result points into the input. */
static inline struct bytes take_bytes(struct reader *in, size_t most)
{
    size_t size = take_at_most(in, most);
    if (size > in->rest.size)
        size = reader_fail(in);
    struct bytes b = {in->rest.data, size};
    in->rest = bytes_skip(in->rest, size);
    return b;
}

static inline void take_text(struct reader *in, char *text, size_t capacity)
{
    struct bytes b = take_bytes(in, capacity - 1);
    if (b.size > 0)
        memcpy(text, b.data, b.size);
    text[b.size] = '\0';
}
