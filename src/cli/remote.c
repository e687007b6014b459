#include "cli/remote.h"

#include <stdlib.h>

#include "base/text.h"
#include "library/failure.h"
#include "os/clock.h"
#include "report/json.h"
#include "wire/limits.h"

struct client *remote_open(const char *servers)
{
    struct client_settings settings;
    struct error err;
    if (!client_settings_load(&settings, servers, &cli_tls_files, &err))
        cli_usage_error("%s", err.text);
    struct client *c = client_new(&settings);
    if (!client_read_keys(c, &err)) {
        client_free(c);
        exit(cli_fail(EXIT_NOT_AUTHORISED, "%s", err.text));
    }
    return c;
}

static const char *tls_path(enum tls_file kind)
{
    return tls_files_has(&cli_tls_files, kind) ? cli_tls_files.paths[kind] : NULL;
}

struct baton *remote_open_handle(const char *servers)
{
    struct baton_options options = {.servers = servers,
                                    .key = tls_path(TLS_KEY),
                                    .tls_cert = tls_path(TLS_CERT),
                                    .tls_key = tls_path(TLS_CERT_KEY),
                                    .tls_ca = tls_path(TLS_CA)};
    struct baton *handle;
    enum baton_status status = baton_open(&options, &handle);
    if (status == BATON_MISUSE)
        cli_usage_error("%s", baton_error());
    if (status != BATON_OK)
        exit(remote_fail_call(status));
    return handle;
}

struct bytes remote_lock_name(const char *text)
{
    if (!text)
        cli_usage_error("name the lock");
    struct bytes name = bytes_of(text);
    if (name.size == 0 || name.size > LOCK_NAME_MAX)
        cli_usage_error("a lock's name has 1 to %d bytes, not %zu", LOCK_NAME_MAX, name.size);
    return name;
}

struct span remote_ttl(const char *text)
{
    struct span ttl = cli_span("--ttl", text);
    if (ttl.ns < TTL_MIN_MS * NS_PER_MS || ttl.ns > TTL_MAX_MS * NS_PER_MS)
        cli_usage_error("--ttl: '%s' is not from %dms to %ds; a lock is kept longer by renewing it",
                        text_show_string(text).text, TTL_MIN_MS, TTL_MAX_MS / 1000);
    return ttl;
}

int remote_fail_call(enum baton_status status)
{
    int exit_status = status == BATON_LOST             ? EXIT_LOST
                      : status == BATON_DEADLOCK       ? EXIT_DEADLOCK
                      : status == BATON_NOT_AUTHORISED ? EXIT_NOT_AUTHORISED
                                                       : EXIT_UNAVAILABLE;
    return cli_fail(exit_status, "%s", baton_error());
}

int remote_fail(const struct client *c, enum client_result result)
{
    return remote_fail_call(failure_of_client(c, result));
}

json_t *remote_json_text(struct bytes text)
{
    json_t *string = json_stringn(text.data, text.size);
    return string ? string : escaped_json_text(text);
}

json_t *remote_json(struct bytes value)
{
    return resp_to_json(value, remote_json_text);
}

json_t *remote_json_ms_until(struct mono_time t)
{
    struct mono_time now = os_now();
    return json_integer(span_to_ms(mono_since(mono_max(t, now), now)));
}

void remote_print_grant(struct bytes name, int64_t token, const char *key, json_t *value)
{
    cli_print_json(json_pack("{so sI so}", "name", remote_json_text(name), "token",
                             (json_int_t)token, key, value));
}
