#include "time/source_url.h"

#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

enum { POOL_MAX = 8 };

#define POLL_LEAST_NS (10 * NS_PER_MS)
#define POLL_MOST_NS (3600 * NS_PER_S)
#define NETWORK_OPTIONS " poll min-poll max-poll min-delay "

static const struct scheme {
    const char *prefix;
    uint16_t port;
    const char *options; /* Each between spaces. */
} SCHEMES[] = {
    [SOURCE_NTP] = {"ntp://", NTP_PORT, NETWORK_OPTIONS "key pool "},
    [SOURCE_NTS] = {"nts://", NTS_KE_PORT, NETWORK_OPTIONS "ca pool "},
    [SOURCE_PEER] = {"peer://", NTP_PORT, NETWORK_OPTIONS "key "},
    [SOURCE_BROADCAST] = {"broadcast://", NTP_PORT, NETWORK_OPTIONS "key interface "},
    [SOURCE_CRISTIAN] = {"cristian://", NTP_PORT, NETWORK_OPTIONS "key "},
    [SOURCE_NMEA] = {"nmea:", 0, " baud offset error "},
    [SOURCE_GPSD] = {"gpsd://", GPSD_PORT, " offset error "},
};

static bool parse_span_within(const char *text, int64_t least_ns, int64_t most_ns, struct span *out,
                              struct error *err)
{
    if (!text_parse_signed_span(text, out, err))
        return false;
    return (out->ns >= least_ns && out->ns <= most_ns) ||
           error_set(err, "'%s' is not from %s to %s", text_show_string(text).text,
                     text_show_span((struct span){least_ns}).text,
                     text_show_span((struct span){most_ns}).text);
}

static bool set_poll(struct time_source *s, const char *name, const char *value, struct error *err)
{
    struct span poll;
    if (!parse_span_within(value, POLL_LEAST_NS, POLL_MOST_NS, &poll, err))
        return false;
    if (strcasecmp(name, "max-poll") != 0 || poll.ns < s->min_poll.ns)
        s->min_poll = poll;
    if (strcasecmp(name, "min-poll") != 0 || poll.ns > s->max_poll.ns)
        s->max_poll = poll;
    return true;
}

static bool set_option(struct time_source *s, unsigned *pool, const char *name, const char *value,
                       struct error *err)
{
    int64_t number = 0;
    bool ok = true;
    if (strcasecmp(name, "key") == 0) {
        ok = text_parse_int(value, 1, UINT32_MAX, &number, err);
        s->key = (uint32_t)number;
    } else if (strcasecmp(name, "pool") == 0) {
        ok = text_parse_int(value, 1, POOL_MAX, &number, err);
        *pool = (unsigned)number;
    } else if (strcasecmp(name, "baud") == 0) {
        ok = text_parse_int(value, 300, 4000000, &number, err);
        s->baud = (int)number;
    } else if (strcasecmp(name, "ca") == 0 || strcasecmp(name, "interface") == 0) {
        char **text = strcasecmp(name, "ca") == 0 ? &s->ca : &s->interface;
        free(*text);
        *text = mem_strdup(value);
    } else if (strcasecmp(name, "min-delay") == 0) {
        ok = parse_span_within(value, 0, NS_PER_S, &s->min_delay, err);
    } else if (strcasecmp(name, "offset") == 0) {
        ok = parse_span_within(value, -60 * NS_PER_S, 60 * NS_PER_S, &s->offset, err);
    } else if (strcasecmp(name, "error") == 0) {
        ok = parse_span_within(value, 1, 60 * NS_PER_S, &s->error, err);
    } else {
        ok = set_poll(s, name, value, err);
    }
    return ok || error_wrap(err, "%s", name);
}

static bool takes_option(const struct scheme *scheme, const char *name)
{
    for (const char *at = scheme->options + 1; *at; at += strcspn(at, " ") + 1)
        if (bytes_is_word((struct bytes){at, strcspn(at, " ")}, name))
            return true;
    return false;
}

static bool parse_options(struct time_source *s, unsigned *pool, char *query, struct error *err)
{
    const struct scheme *scheme = &SCHEMES[s->kind];
    for (char *value; (value = strsep(&query, "&"));) {
        const char *name = strsep(&value, "=");
        if (!takes_option(scheme, name))
            return error_set(err, "there is no option '%s'; %s takes:%.*s",
                             text_show_string(name).text, scheme->prefix,
                             (int)strlen(scheme->options) - 1, scheme->options);
        if (!value || !*value)
            return error_set(err, "%s needs a value, as in %s=VALUE", name, name);
        if (!set_option(s, pool, name, value, err))
            return false;
    }
    return true;
}

static bool parse_place(struct time_source *s, struct error *err)
{
    size_t kind = 0;
    while (kind < COUNT_OF(SCHEMES) &&
           strncasecmp(s->name, SCHEMES[kind].prefix, strlen(SCHEMES[kind].prefix)) != 0)
        kind++;
    if (kind == COUNT_OF(SCHEMES))
        return error_set(err, "start it with ntp://, nts://, peer://, broadcast://, cristian://, "
                              "gpsd:// or nmea:");
    s->kind = (enum time_source_kind)kind;
    char *place = s->name + strlen(SCHEMES[kind].prefix);
    if (s->kind == SOURCE_NMEA) {
        s->device = mem_strdup(place);
        return *place || error_set(err, "name the device, as in nmea:/dev/ttyUSB0");
    }
    if (*place && place[strlen(place) - 1] == '/')
        place[strlen(place) - 1] = '\0';
    return address_parse(place, SCHEMES[kind].port, &s->address, err);
}

bool source_url_parse(const char *url, struct time_source *out, unsigned *pool, struct error *err)
{
    char *query = mem_strdup(url);
    /* Public servers ask to be polled no more than once a minute. */
    *out = (struct time_source){
        .name = strsep(&query, "?"), .min_poll = {64 * NS_PER_S}, .max_poll = {1024 * NS_PER_S}};
    *pool = 0;
    bool ok = parse_place(out, err) && parse_options(out, pool, query, err);
    if (ok && !out->key && (out->kind == SOURCE_PEER || out->kind == SOURCE_BROADCAST))
        ok = error_set(err, "anyone could forge its packets, so it needs a key; add ?key=ID and "
                            "set ntp-keys");
    if (ok)
        return true;
    source_url_free(out);
    return error_wrap(err, "'%s'", text_show_string(url).text);
}

void source_url_free(struct time_source *s)
{
    free(s->name);
    free(s->device);
    free(s->ca);
    free(s->interface);
    *s = (struct time_source){0};
}
