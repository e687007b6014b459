#include "base/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

void buffer_grow(struct buffer *b, size_t room)
{
    size_t capacity = b->capacity ? b->capacity : 128;
    while (capacity - b->size < room)
        capacity *= 2;
    b->data = mem_resize(b->data, capacity, 1);
    b->capacity = capacity;
}

void buffer_printf(struct buffer *b, const char *format, ...)
{
    for (size_t room = 64;;) {
        char *end = buffer_reserve(b, room);
        va_list args;
        va_start(args, format);
        int length = vsnprintf(end, b->capacity - b->size, format, args);
        va_end(args);
        BATON_ASSERT(length >= 0);
        if ((size_t)length < b->capacity - b->size) {
            b->size += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

void buffer_consume(struct buffer *b, size_t count)
{
    BATON_ASSERT(count <= b->size);
    b->size -= count;
    if (count > 0 && b->size > 0)
        memmove(b->data, b->data + count, b->size);
}

void buffer_free(struct buffer *b)
{
    free(b->data);
    *b = (struct buffer){0};
}
