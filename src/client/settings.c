#include "client/settings.h"

#include <errno.h>
#include <ini.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

#define SEPARATORS ", \t\r\n"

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

struct reading {
    struct client_settings *settings;
    struct error *err;
    bool refused; /* `err` is about a key or its value, not about syntax. */
};

static int on_line(void *user, const char *section, const char *key, const char *value)
{
    (void)section;
    struct reading *r = user;
    if (r->refused)
        return true;
    if (strcasecmp(key, "servers") == 0)
        r->refused = !add_servers(r->settings, value, r->err);
    else
        r->refused = !error_set(r->err, "there is no setting '%s'; write servers = HOST:PORT,...",
                                text_show_string(key).text);
    return !r->refused;
}

/* Returns the first bad line, or 0. inih's options are global, and the program that we are part of
 * may have its own. */
static int parse(FILE *file, struct reading *r)
{
    int max_line = ini_max_line;
    bool multiline = ini_allow_multiline, stop = ini_stop_on_first_error;
    char *comments = ini_inline_comment_prefixes;
    ini_max_line = 2 * SERVERS_MAX * (int)sizeof(struct address_text);
    ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    ini_inline_comment_prefixes = ";#";
    int line = ini_parse_file(file, on_line, r);
    ini_max_line = max_line;
    ini_allow_multiline = multiline;
    ini_stop_on_first_error = stop;
    ini_inline_comment_prefixes = comments;
    return line;
}

static bool read_config(struct client_settings *s, const char *path, bool required,
                        struct error *err)
{
    struct shown shown = text_show_string(path);
    FILE *file = fopen(path, "re");
    if (!file)
        return (errno == ENOENT && !required) ||
               error_set(err, "cannot read %s: %s", shown.text, strerror(errno));
    struct reading r = {s, err, false};
    int line = parse(file, &r);
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        return error_set(err, "cannot read %s: %s", shown.text, strerror(failure));
    if (line != 0 && !r.refused)
        error_set(err, "expected a line such as servers = HOST:PORT,HOST:PORT");
    return line == 0 || error_wrap(err, "%s:%d", shown.text, line);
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
    if (!read_config(out, path ? path : CLIENT_CONFIG_PATH, path != NULL, err))
        return false;
    return out->server_count > 0 || add_server(out, "127.0.0.1", err);
}
