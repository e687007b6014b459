#include "os/loader.h"

#include <dlfcn.h>
#include <string.h>

static bool load(const struct loadable *l, struct error *err)
{
    void *handle = dlopen(l->soname, RTLD_LAZY);
    if (!handle)
        return error_set(err, "cannot load %s: %s", l->title, dlerror());
    for (size_t i = 0; i < l->symbol_count; i++) {
        void *address = dlsym(handle, l->symbols[i].name);
        if (!address)
            return error_set(err, "this %s is too old: it lacks %s", l->title, l->symbols[i].name);
        memcpy(l->symbols[i].pointer, &address, sizeof address);
    }
    return true;
}

bool loader_load(struct loadable *l, struct error *err)
{
    pthread_mutex_lock(&l->mutex);
    bool loaded = l->loaded = l->loaded || load(l, err);
    pthread_mutex_unlock(&l->mutex);
    return loaded;
}
