/* Which servers a client may talk to. It never connects to any other. */
#pragma once

#include <stddef.h>

#include "base/address.h"

#define CLIENT_CONFIG_PATH "/etc/baton/client.conf"

enum { SERVERS_MAX = 32 };

struct client_settings {
    struct address servers[SERVERS_MAX];
    size_t server_count;
};

/* Takes the servers from the first that names any: `servers` (which may be NULL), BATON_SERVERS,
 * the file in BATON_CLIENT_CONFIG or else at CLIENT_CONFIG_PATH, and the default address. */
bool client_settings_load(struct client_settings *out, const char *servers, struct error *err);
