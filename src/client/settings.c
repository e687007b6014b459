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

static const char *const TLS_VARIABLES[TLS_FILE_KINDS] = {[TLS_KEY] = "BATON_KEY_FILE",
                                                          [TLS_CERT] = "BATON_TLS_CERT",
                                                          [TLS_CERT_KEY] = "BATON_TLS_KEY",
                                                          [TLS_CA] = "BATON_TLS_CA"};

struct filed_settings {
    const char *file;
    struct client_settings settings;
};

static bool set_tls_file(struct filed_settings *f, enum tls_file kind, const char *value,
                         struct error *err)
{
    struct tls_files *tls = &f->settings.tls;
    if (tls_files_has(tls, kind))
        return error_set(err, "%s is set twice; keep one", tls_file_name(kind));
    if (strcmp(value, CLIENT_NO_KEY) == 0)
        return tls_files_set(tls, kind, value, err);
    return config_file_path(f->file, value, tls->paths[kind], err);
}

static bool on_setting(void *context, const char *key, const char *value, struct error *err)
{
    struct filed_settings *filed = context;
    if (strcmp(key, "servers") == 0)
        return add_servers(&filed->settings, value, err);
    for (enum tls_file kind = 0; kind < TLS_FILE_KINDS; kind++) {
        if (TLS_VARIABLES[kind] && strcmp(key, tls_file_name(kind)) == 0)
            return set_tls_file(filed, kind, value, err);
    }
    return error_set(err,
                     "there is no setting '%s'; there are servers, key, tls-cert, tls-key and "
                     "tls-ca",
                     text_show_string(key).text);
}

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static bool names_all(const struct tls_files *tls)
{
    if (!tls_files_has(tls, TLS_CERT))
        return tls_files_has(tls, TLS_KEY);
    return tls_files_has(tls, TLS_CERT_KEY) && tls_files_has(tls, TLS_CA);
}

static void fill_gaps(struct tls_files *tls, const struct tls_files *fallback)
{
    if (names_all(tls))
        return;
    for (enum tls_file kind = 0; kind < TLS_FILE_KINDS; kind++) {
        if (!tls_files_has(tls, kind))
            memcpy(tls->paths[kind], fallback->paths[kind], sizeof tls->paths[kind]);
    }
}

static bool read_environment(struct client_settings *out, struct error *err)
{
    struct tls_files tls = {0};
    for (enum tls_file kind = 0; kind < TLS_FILE_KINDS; kind++) {
        const char *path = TLS_VARIABLES[kind] ? variable(TLS_VARIABLES[kind]) : NULL;
        if (path && !tls_files_set(&tls, kind, path, err))
            return error_wrap(err, "%s", TLS_VARIABLES[kind]);
    }
    fill_gaps(&out->tls, &tls);
    const char *servers = out->server_count == 0 ? variable("BATON_SERVERS") : NULL;
    return !servers || add_servers(out, servers, err) || error_wrap(err, "BATON_SERVERS");
}

static bool read_file(struct client_settings *out, struct error *err)
{
    const char *path = variable("BATON_CLIENT_CONFIG");
    /* A file that is there but cannot be read must not send us to the default, which may be another
     * cluster. */
    if (!path && (access(CLIENT_CONFIG_PATH, R_OK) == 0 || (errno != ENOENT && !out->server_count)))
        path = CLIENT_CONFIG_PATH;
    if (!path || (out->server_count > 0 && names_all(&out->tls)))
        return true;
    struct filed_settings filed = {.file = path};
    if (!config_file_read(path, on_setting, &filed, err))
        return false;
    fill_gaps(&out->tls, &filed.settings.tls);
    if (out->server_count == 0) {
        out->server_count = filed.settings.server_count;
        memcpy(out->servers, filed.settings.servers, sizeof out->servers);
    }
    return true;
}

bool client_settings_load(struct client_settings *out, const char *servers,
                          const struct tls_files *tls, struct error *err)
{
    out->server_count = 0;
    out->tls = tls ? *tls : (struct tls_files){0};
    if (servers && !add_servers(out, servers, err))
        return error_wrap(err, "--servers");
    if (!read_environment(out, err) || !read_file(out, err))
        return false;
    if (strcmp(out->tls.paths[TLS_KEY], CLIENT_NO_KEY) == 0)
        out->tls.paths[TLS_KEY][0] = '\0';
    return out->server_count > 0 || add_server(out, "127.0.0.1", err);
}
