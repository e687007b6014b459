/* Allocation that does not fail. Stated limits bound what input can make us allocate. */
#pragma once

#include <stddef.h>

/* Running out is a failed assertion with this condition. A container that finds no memory to grow
 * into is left as it was. */
#define MEM_CONDITION "enough memory"

void *mem_alloc(size_t size) __attribute__((returns_nonnull, malloc)); /* Zeroed. */
void *mem_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *mem_strdup(const char *text) __attribute__((returns_nonnull, malloc));

/* Returns `array`, moved if need be, with room for `count` + 1 items of `size` bytes. */
void *mem_grow(void *array, size_t count, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));
