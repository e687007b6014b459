#include "tls/library.h"

#include <dlfcn.h>
#include <pthread.h>

struct gnutls_symbols gnutls;

static struct error failure;

static void *find(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        error_set(&failure, "this GnuTLS is too old: it lacks %s", name);
    return symbol;
}

static void load(void)
{
    void *library = dlopen("libgnutls.so.30", RTLD_LAZY);
    if (!library) {
        error_set(&failure, "cannot load GnuTLS: %s", dlerror());
        return;
    }
#define FIND(name) gnutls.name = find(library, "gnutls_" #name);
    GNUTLS_SYMBOLS(FIND)
#undef FIND
}

bool tls_library_load(struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return !failure.text[0] || error_set(err, "%s", failure.text);
}
