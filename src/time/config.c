#include "time/config.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "time/estimator.h"
#include "time/source_url.h"

#define DRIFT_MAX_PPB 1e7
#define SKEW_MAX_NS (NS_PER_S * 86400 * 365 * 70)

enum key {
    KEY_SOURCE,
    KEY_MAX_DRIFT,
    KEY_NTP_LISTEN,
    KEY_NTS_LISTEN,
    KEY_NTS_CERT,
    KEY_NTS_KEY,
    KEY_NTP_BROADCAST,
    KEY_NTP_KEYS,
    KEY_LOCAL_STRATUM,
    KEY_PAGE,
    KEY_LOG,
    KEY_STEER,
    KEY_CLOCK_SKEW,
    KEY_CLOCK_DRIFT,
    KEY_COUNT,
};

static const char *const KEY_NAMES[KEY_COUNT] = {
    [KEY_SOURCE] = "time-source",
    [KEY_MAX_DRIFT] = "max-drift",
    [KEY_NTP_LISTEN] = "ntp-listen",
    [KEY_NTS_LISTEN] = "nts-listen",
    [KEY_NTS_CERT] = "nts-cert",
    [KEY_NTS_KEY] = "nts-key",
    [KEY_NTP_BROADCAST] = "ntp-broadcast",
    [KEY_NTP_KEYS] = "ntp-keys",
    [KEY_LOCAL_STRATUM] = "local-stratum",
    [KEY_PAGE] = "time-page",
    [KEY_LOG] = "time-log",
    [KEY_STEER] = "steer-system-clock",
    [KEY_CLOCK_SKEW] = "clock-skew",
    [KEY_CLOCK_DRIFT] = "clock-drift",
};

void time_config_init(struct time_config *c)
{
    *c = (struct time_config){.max_drift_ppb = MAX_DRIFT_DEFAULT_PPB};
}

void time_config_free(struct time_config *c)
{
    for (size_t i = 0; i < c->source_count; i++)
        source_url_free(&c->sources[i]);
    for (size_t i = 0; i < c->broadcast_count; i++)
        source_url_free(&c->broadcasts[i]);
    free(c->sources);
    free(c->keys_path);
    free(c->nts_cert_path);
    free(c->nts_key_path);
    free(c->page_path);
    free(c->log_path);
    time_config_init(c);
}

static bool parse_rate(const char *text, double *ppb, struct error *err)
{
    char *end;
    double number = strtod(text, &end);
    bool decimal = end > text && (size_t)(end - text) == strspn(text, "+-.0123456789");
    const char *unit = end + strspn(end, " ");
    bool in_ppm = !*unit || strcasecmp(unit, "ppm") == 0;
    *ppb = in_ppm ? number * 1000 : number;
    if (decimal && (in_ppm || strcasecmp(unit, "ppb") == 0) && fabs(*ppb) <= DRIFT_MAX_PPB)
        return true;
    return error_set(err, "'%s' is not a rate of up to 10000ppm; write 15ppm or 500ppb",
                     text_show_string(text).text);
}

bool time_parse_max_drift(const char *text, double *ppb, struct error *err)
{
    return parse_rate(text, ppb, err) &&
           (*ppb > 0 || error_set(err, "no clock is perfect, so it must be more than 0"));
}

/* Listed twice, a source would vote twice. */
static bool is_listed(const struct time_config *c, const struct time_source *s)
{
    for (size_t i = 0; i < c->source_count; i++) {
        const struct time_source *other = &c->sources[i];
        if (other->kind == s->kind && (s->device ? strcmp(other->device, s->device) == 0
                                                 : address_equal(&other->address, &s->address)))
            return true;
    }
    return false;
}

bool time_config_add_source(struct time_config *c, const char *url, struct error *err)
{
    for (unsigned place = 1, pool = 1; place <= pool; place++) {
        struct time_source s;
        if (c->source_count == TIME_SOURCES_MAX)
            return error_set(err, "there can be at most %d time sources", TIME_SOURCES_MAX);
        if (!source_url_parse(url, &s, &pool, err))
            return false;
        if (place == 1 && is_listed(c, &s)) {
            source_url_free(&s);
            return error_set(err, "'%s' is listed twice", text_show_string(url).text);
        }
        s.pool_place = pool ? place : 0;
        c->sources = mem_resize(c->sources, c->source_count + 1, sizeof s);
        c->sources[c->source_count++] = s;
    }
    return true;
}

static bool add_broadcast(struct time_config *c, const char *value, struct error *err)
{
    if (c->broadcast_count == TIME_BROADCASTS_MAX)
        return error_set(err, "there can be at most %d", TIME_BROADCASTS_MAX);
    bool has_scheme = strncasecmp(value, "broadcast://", strlen("broadcast://")) == 0;
    struct buffer url = {0};
    buffer_printf(&url, "%s%s", has_scheme ? "" : "broadcast://", value);
    unsigned pool;
    bool ok = source_url_parse(url.data, &c->broadcasts[c->broadcast_count], &pool, err);
    c->broadcast_count += ok;
    buffer_free(&url);
    return ok;
}

static bool set_path(char **path, const char *value, struct error *err)
{
    free(*path);
    *path = mem_strdup(value);
    return *value || error_set(err, "name a file");
}

static bool set_switch(bool *on, const char *value, struct error *err)
{
    static const char *const WORDS[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (strcasecmp(value, WORDS[i]) == 0) {
            *on = i % 2;
            return true;
        }
    }
    return error_set(err, "'%s' is neither yes nor no", text_show_string(value).text);
}

static bool set_stratum(int *stratum, const char *value, struct error *err)
{
    int64_t number = 0;
    bool ok = text_parse_int(value, 1, 15, &number, err);
    *stratum = (int)number;
    return ok;
}

static bool set_skew(struct span *skew, const char *value, struct error *err)
{
    return text_parse_signed_span(value, skew, err) &&
           (llabs(skew->ns) <= SKEW_MAX_NS || error_set(err, "it can be at most 70 years"));
}

bool time_config_set(struct time_config *c, const char *key, const char *value, struct error *err)
{
    enum key k = 0;
    while (k < KEY_COUNT && strcmp(KEY_NAMES[k], key) != 0)
        k++;
    switch (k) {
    case KEY_SOURCE:
        return time_config_add_source(c, value, err);
    case KEY_MAX_DRIFT:
        return time_parse_max_drift(value, &c->max_drift_ppb, err);
    case KEY_NTP_LISTEN:
        return address_parse(value, NTP_PORT, &c->ntp_listen, err);
    case KEY_NTS_LISTEN:
        return address_parse(value, NTS_KE_PORT, &c->nts_listen, err);
    case KEY_NTS_CERT:
        return set_path(&c->nts_cert_path, value, err);
    case KEY_NTS_KEY:
        return set_path(&c->nts_key_path, value, err);
    case KEY_NTP_BROADCAST:
        return add_broadcast(c, value, err);
    case KEY_NTP_KEYS:
        return set_path(&c->keys_path, value, err);
    case KEY_LOCAL_STRATUM:
        return set_stratum(&c->local_stratum, value, err);
    case KEY_PAGE:
        return set_path(&c->page_path, value, err);
    case KEY_LOG:
        return set_path(&c->log_path, value, err);
    case KEY_STEER:
        return set_switch(&c->steer, value, err);
    case KEY_CLOCK_SKEW:
        return set_skew(&c->clock_skew, value, err);
    case KEY_CLOCK_DRIFT:
        return parse_rate(value, &c->clock_drift_ppb, err);
    case KEY_COUNT:
        break;
    }
    return error_set(err, "there is no key '%s'", text_show_string(key).text);
}

bool time_config_check(const struct time_config *c, struct error *err)
{
    if (c->steer && (c->clock_skew.ns != 0 || c->clock_drift_ppb != 0))
        return error_set(err, "clock-skew and clock-drift are for trials, and would make "
                              "steer-system-clock set a wrong time; remove one or the other");
    if (!c->ntp_listen.port && (c->nts_listen.port || c->broadcast_count > 0))
        return error_set(err, "%s needs an NTP server for its clients to ask; set ntp-listen",
                         c->nts_listen.port ? "nts-listen" : "ntp-broadcast");
    if (c->nts_listen.port && (!c->nts_cert_path || !c->nts_key_path))
        return error_set(err, "nts-listen needs a certificate; set nts-cert and nts-key");
    bool uses_keys = c->broadcast_count > 0;
    for (size_t i = 0; i < c->source_count; i++)
        uses_keys |= c->sources[i].key != 0;
    return !uses_keys || c->keys_path ||
           error_set(err, "?key= names a key in a key file; name that file with ntp-keys");
}
