/* Which servers a client may talk to. It never connects to any other. */
#pragma once

#include <stddef.h>

#include "base/address.h"
#include "tls/files.h"

#define CLIENT_CONFIG_PATH "/etc/baton/client.conf"
#define CLIENT_NO_KEY "none" /* As the key's file: use no key, whatever is set elsewhere. */

enum { SERVERS_MAX = 32 };

struct client_settings {
    struct address servers[SERVERS_MAX];
    size_t server_count;
    struct tls_files tls;
};

/* Takes the servers from the first that names any: `servers` (which may be NULL), BATON_SERVERS,
 * the file in BATON_CLIENT_CONFIG or else at CLIENT_CONFIG_PATH, and the default address. The key
 * or certificate comes likewise from `tls` (which may be NULL), the environment, or that file. */
bool client_settings_load(struct client_settings *out, const char *servers,
                          const struct tls_files *tls, struct error *err);
