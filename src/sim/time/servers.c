#include "sim/time/servers.h"

#include <stdio.h>

#include "base/check.h"

#define MONTH_NS (NS_PER_S * 30 * 86400)

void servers_init(struct time_servers *s, struct entropy entropy)
{
    struct error err;
    *s = (struct time_servers){.entropy = entropy};
    bool added = ntp_keys_add_line(&s->keys, "1 AES128 sixteen-letters!", &err) &&
                 ntp_keys_add_line(&s->other_keys, "1 AES128 sixteen-others!!", &err);
    BATON_ASSERT(added);
    for (struct time_server *one = s->all; one < s->all + TIME_SERVERS; one++) {
        nts_cookie_keys_init(&one->cookie_keys, entropy);
        one->ntp = (struct ntp_server){.cookie_keys = &one->cookie_keys, .entropy = entropy};
    }
}

void servers_free(struct time_servers *s)
{
    ntp_keys_free(&s->keys);
    ntp_keys_free(&s->other_keys);
}

int servers_find(const struct time_source *source)
{
    bool asks =
        source->kind == SOURCE_NTP || source->kind == SOURCE_NTS || source->kind == SOURCE_CRISTIAN;
    for (int i = 0; asks && !source->pool_place && i < TIME_SERVERS; i++) {
        char name[sizeof "server1"];
        snprintf(name, sizeof name, "server%c", '1' + i);
        if (strcmp(source->address.host, name) == 0)
            return i;
    }
    return -1;
}

bool servers_answer(struct time_servers *s, int index, struct utc_time now, bool leap_is_due,
                    struct ntp_packet *packet)
{
    struct time_server *server = &s->all[index];
    enum server_mood mood = server->mood;
    struct ntp_packet copy = *packet;
    struct ntp_request request = {.packet = ntp_packet_bytes(&copy), .is_local = true};
    struct ntp_answer answer;
    server->ntp.keys = mood == SERVER_REKEYED ? &s->other_keys : &s->keys;
    if (mood == SERVER_SILENT || !ntp_server_accept(&server->ntp, &request, &answer))
        return false;
    if (mood == SERVER_DENYING || mood == SERVER_OVERLOADED)
        answer.kiss = mood == SERVER_DENYING ? NTP_KISS_DENY : NTP_KISS_RATE;
    struct ntp_standing standing = {
        .target = {.offset_ns = now.ns + server->wrong.ns,
                   .above_ns = mood == SERVER_VAGUE ? 5e9 : 0,
                   .firm_until = MONO_NEVER},
        .stratum = mood == SERVER_UNSYNCHRONISED ? 0 : 1,
        .leap = leap_is_due ? NTP_LEAP_INSERT : NTP_LEAP_NONE,
    };
    ntp_server_reply(&answer, &standing, request.arrived, packet);
    return true;
}

void servers_exchange_keys(struct time_servers *s, int index, struct utc_time now,
                           struct nts_session *session)
{
    const struct time_server *server = &s->all[index];
    *session = (struct nts_session){
        .not_before = {now.ns - 2 * MONTH_NS},
        .not_after = {now.ns + (server->mood == SERVER_EXPIRED ? -MONTH_NS : MONTH_NS)}};
    s->entropy.fill(s->entropy.context, &session->keys, sizeof session->keys);
    while (session->cookie_count < NTS_COOKIES) {
        char cookie[NTS_OUR_COOKIE_SIZE];
        nts_make_cookie(&server->cookie_keys, &session->keys, s->entropy, cookie);
        nts_session_add_cookie(session, (struct bytes){cookie, sizeof cookie});
    }
}
