/* A shared library that is loaded when it is first needed, so that commands which never use it
 * start no slower for it. */
#pragma once

#include <pthread.h>
#include <stddef.h>

#include "base/error.h"

struct loadable_symbol {
    const char *name;
    void *pointer; /* To the pointer that is to hold its address. */
};

/* Give the first four, and PTHREAD_MUTEX_INITIALIZER. */
struct loadable {
    const char *title, *soname;
    const struct loadable_symbol *symbols;
    size_t symbol_count;
    pthread_mutex_t mutex;
    bool loaded;
};

/* Any thread may call this, any number of times. The pointers are usable once it has succeeded. */
bool loader_load(struct loadable *l, struct error *err);
