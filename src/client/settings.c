#include "client/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "os/config_file.h"

#define SEPARATORS ", \t\r\n\"'"

static bool add_server(struct client_settings *s, const char *text, struct error *err)
{
    struct address address;
    if (!address_parse(text, DEFAULT_PORT, &address, err))
        return false;
    for (size_t i = 0; i < s->server_count; i++) {
        if (address_equal(&s->servers[i], &address))
            return true;
    }
    if (s->server_count == SERVERS_MAX)
        return error_set(err, "more than %d servers; list the nodes of one cluster", SERVERS_MAX);
    s->servers[s->server_count++] = address;
    return true;
}

static bool add_servers(struct client_settings *s, const char *list, struct error *err)
{
    char *copy = mem_strdup(list), *rest;
    char *word = strtok_r(copy, SEPARATORS, &rest);
    bool ok = word || error_set(err, "no server is named; write HOST:PORT,HOST:PORT");
    for (; ok && word; word = strtok_r(NULL, SEPARATORS, &rest))
        ok = add_server(s, word, err);
    free(copy);
    return ok;
}

static bool on_setting(void *settings, const char *key, const char *value, struct error *err)
{
    if (strcmp(key, "servers") == 0)
        return add_servers(settings, value, err);
    return error_set(err, "there is no setting '%s'; write servers = HOST:PORT,HOST:PORT",
                     text_show_string(key).text);
}

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

bool client_settings_load(struct client_settings *out, const char *servers, struct error *err)
{
    out->server_count = 0;
    if (servers)
        return add_servers(out, servers, err) || error_wrap(err, "--servers");
    servers = variable("BATON_SERVERS");
    if (servers)
        return add_servers(out, servers, err) || error_wrap(err, "BATON_SERVERS");
    const char *path = variable("BATON_CLIENT_CONFIG");
    /* A file that is there but cannot be read must not send us to the default, which may be another
     * cluster. */
    if (!path && (access(CLIENT_CONFIG_PATH, F_OK) == 0 || errno != ENOENT))
        path = CLIENT_CONFIG_PATH;
    if (path && !config_file_read(path, on_setting, out, err))
        return false;
    return out->server_count > 0 || add_server(out, "127.0.0.1", err);
}
