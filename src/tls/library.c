#include "tls/library.h"

#include "os/loader.h"

struct gnutls_symbols gnutls;

#define ENTRY(name) {"gnutls_" #name, &gnutls.name},
static const struct loadable_symbol SYMBOLS[] = {GNUTLS_SYMBOLS(ENTRY)};

bool tls_library_load(struct error *err)
{
    static struct loadable library = {"GnuTLS", "libgnutls.so.30", SYMBOLS, COUNT_OF(SYMBOLS),
                                      .mutex = PTHREAD_MUTEX_INITIALIZER};
    return loader_load(&library, err);
}
