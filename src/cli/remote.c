#include "cli/remote.h"

#include <stdlib.h>

#include "base/text.h"
#include "os/clock.h"
#include "wire/limits.h"
#include "wire/resp.h"

enum { NESTING_MAX = 32 };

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

int remote_fail(const struct client *c, enum client_result result)
{
    int status = result == CLIENT_LOST             ? EXIT_LOST
                 : result == CLIENT_DEADLOCK       ? EXIT_DEADLOCK
                 : result == CLIENT_NOT_AUTHORISED ? EXIT_NOT_AUTHORISED
                                                   : EXIT_UNAVAILABLE;
    return cli_fail(status, "%s", client_error(c));
}

json_t *remote_json_text(struct bytes text)
{
    json_t *string = json_stringn(text.data, text.size);
    if (string)
        return string;
    struct buffer escaped = {0};
    text_escape(&escaped, text);
    string = json_string(escaped.data);
    buffer_free(&escaped);
    return string;
}

static json_t *convert(struct bytes value, int depth)
{
    bool is_map = value.size > 0 && value.data[0] == '%';
    struct resp_item item;
    if (resp_take(&value, &item) != RESP_OK || item.kind == RESP_NIL || depth > NESTING_MAX)
        return json_null();
    if (item.kind == RESP_INT)
        return json_integer(item.number);
    if (item.kind != RESP_ARRAY)
        return remote_json_text(item.text);

    json_t *whole = is_map ? json_object() : json_array();
    struct bytes part;
    while ((!is_map || resp_take(&value, &item) == RESP_OK) &&
           resp_take_value(&value, &part) == RESP_OK) {
        if (is_map)
            json_object_setn_new(whole, item.text.data, item.text.size, convert(part, depth + 1));
        else
            json_array_append_new(whole, convert(part, depth + 1));
    }
    return whole;
}

json_t *remote_json(struct bytes value)
{
    return convert(value, 0);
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
