/* The NTP servers outside the cluster, named server1 to server4. They run the real server code. */
#pragma once

#include "base/rng.h"
#include "time/service.h"

enum { TIME_SERVERS = 4 };

enum server_mood {
    SERVER_SOUND,
    SERVER_SILENT,
    SERVER_UNSYNCHRONISED,
    SERVER_VAGUE, /* It says that it may be seconds off. */
    SERVER_DENYING,
    SERVER_OVERLOADED,
    SERVER_REKEYED,
    SERVER_EXPIRED, /* Its certificate. */
};
#define SERVER_MOODS "sound|silent|unsynchronised|vague|denying|overloaded|rekeyed|expired"

struct time_server {
    struct span wrong; /* How far ahead of UTC it is, without knowing. */
    enum server_mood mood;
    struct nts_cookie_keys cookie_keys;
    struct ntp_server ntp;
};

struct time_servers {
    struct time_server all[TIME_SERVERS];
    struct ntp_keys keys, other_keys; /* Each has a key 1. The nodes have the first. */
    struct entropy entropy;
};

void servers_init(struct time_servers *s, struct entropy entropy);
void servers_free(struct time_servers *s);
/* From 0, or -1 if the simulator has no such server. */
int servers_find(const struct time_source *source);

/* Turns a request into its reply. Returns false if there is none. */
bool servers_answer(struct time_servers *s, int index, struct utc_time now, bool leap_is_due,
                    struct ntp_packet *packet);
/* What an NTS key exchange would give. There is no TLS here, so the certificate's dates are always
 * left to be checked against the answers, as they are on a machine whose clock is not set. */
void servers_exchange_keys(struct time_servers *s, int index, struct utc_time now,
                           struct nts_session *session);
