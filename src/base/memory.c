#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

#include "base/check.h"

static void *checked(void *memory)
{
    if (!memory)
        check_failed(MEM_CONDITION, __FILE__, __LINE__);
    return memory;
}

void *mem_alloc(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *mem_resize(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, count ? count : 1, size));
}

char *mem_strdup(const char *text)
{
    return checked(strdup(text));
}

void *mem_grow(void *array, size_t count, size_t *capacity, size_t size)
{
    if (array && count < *capacity)
        return array;
    size_t wanted = count < 4 ? 8 : count * 2;
    array = mem_resize(array, wanted, size);
    *capacity = wanted;
    return array;
}
