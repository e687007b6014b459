#include "daemon/http/mhd.h"

#include "base/check.h"
#include "os/loader.h"

struct mhd_symbols mhd;

#define ENTRY(name) {"MHD_" #name, &mhd.name},
static const struct loadable_symbol SYMBOLS[] = {MHD_SYMBOLS(ENTRY)};

bool mhd_load(struct error *err)
{
    static struct loadable library = {"libmicrohttpd", "libmicrohttpd.so.12", SYMBOLS,
                                      COUNT_OF(SYMBOLS), .mutex = PTHREAD_MUTEX_INITIALIZER};
    return loader_load(&library, err);
}
