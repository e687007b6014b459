/* The settings of the time service, and reading them from text. Files are only named here. */
#pragma once

#include <stddef.h>

#include "base/address.h"
#include "base/units.h"

enum { NTP_PORT = 123, NTS_KE_PORT = 4460, GPSD_PORT = 2947, TIME_BROADCASTS_MAX = 4 };

enum time_source_kind {
    SOURCE_NTP,
    SOURCE_NTS,
    SOURCE_PEER,
    SOURCE_BROADCAST,
    SOURCE_CRISTIAN,
    SOURCE_NMEA,
    SOURCE_GPSD,
};

/* A source, or for `ntp-broadcast` a destination. A pool of N is N of these. */
struct time_source {
    enum time_source_kind kind;
    char *name; /* Its URL, without the options. */
    struct address address;
    char *device; /* nmea */
    uint32_t key; /* 0 for none. */
    struct span min_poll, max_poll;
    struct span min_delay;
    unsigned pool_place; /* From 1, or 0 outside a pool. */
    char *ca;            /* nts: a file of trusted certificates, or NULL for the system's. */
    char *interface;     /* Multicast: where to listen, or NULL for the default route. */
    int baud;            /* nmea: 0 leaves the port as it is. */
    struct span offset;  /* Receivers: added to the time that they give. */
    struct span error;   /* Receivers: how wrong they may then be. 0 if not given. */
};

struct time_config {
    struct time_source *sources;
    size_t source_count;
    struct time_source broadcasts[TIME_BROADCASTS_MAX];
    size_t broadcast_count;
    struct address ntp_listen, nts_listen; /* Off if the port is 0. */
    char *keys_path, *nts_cert_path, *nts_key_path, *page_path, *log_path;
    double max_drift_ppb;
    int local_stratum; /* 0: cluster time is not served. */
    bool steer;
    struct span clock_skew;
    double clock_drift_ppb;
};

void time_config_init(struct time_config *c);
void time_config_free(struct time_config *c);
bool time_config_set(struct time_config *c, const char *key, const char *value, struct error *err);
/* Whether the settings make sense together. */
bool time_config_check(const struct time_config *c, struct error *err);

bool time_config_add_source(struct time_config *c, const char *url, struct error *err);
bool time_parse_max_drift(const char *text, double *ppb, struct error *err);

static inline bool time_source_is_receiver(const struct time_source *s)
{
    return s->kind == SOURCE_NMEA || s->kind == SOURCE_GPSD;
}
