/* NTS: both messages of key establishment, and both protected packets. A packet is tried as it is,
 * and also sealed with the right key, since no mutation would get past the seal. */
#include <stdlib.h>

#include "fuzz.h"
#include "time/ntp/client.h"
#include "time/ntp/nts_ke.h"

enum { KE_REQUEST, KE_RESPONSE, REQUEST, REPLY, REQUEST_TO_SEAL, FIELDS_TO_SEAL, CHOICES };
enum { SEAL_ROOM = 200 };

static const struct ntp_keys NO_KEYS;
static const struct time_source SOURCE = {.kind = SOURCE_NTS};
static const struct ntp_standing STANDING = {.target.firm_until = MONO_NEVER, .stratum = 1};

/* The same for every input: a client with cookies, which awaits the reply to `request`. */
struct pair {
    struct rng rng;
    struct entropy entropy;
    struct nts_cookie_keys cookie_keys;
    struct nts_session session;
    struct ntp_client client;
    struct ntp_packet request;
};

static void ask(struct pair *p)
{
    ntp_client_request(&p->client, (struct mono_time){0}, span_ms(1000), &STANDING, p->entropy,
                       &p->request);
}

static void pair_open(struct pair *p)
{
    *p = (struct pair){.entropy = {fuzz_fill, &p->rng},
                       .client = {.spec = &SOURCE, .keys = &NO_KEYS, .nts = &p->session}};
    nts_cookie_keys_init(&p->cookie_keys, p->entropy);
    fuzz_fill(&p->rng, &p->session.keys, sizeof p->session.keys);
    char cookie[NTS_OUR_COOKIE_SIZE];
    nts_make_cookie(&p->cookie_keys, &p->session.keys, p->entropy, cookie);
    for (int i = 0; i < NTS_COOKIES - 1; i++)
        nts_session_add_cookie(&p->session, (struct bytes){cookie, sizeof cookie});
    ask(p);
}

static struct ntp_packet serve(struct pair *p, struct bytes packet)
{
    struct ntp_server server = {&NO_KEYS, &p->cookie_keys, .entropy = p->entropy};
    struct ntp_request request = {{fuzz_copy(packet), packet.size}, .is_local = true};
    struct ntp_answer answer;
    struct ntp_packet reply = {0};
    if (ntp_server_accept(&server, &request, &answer))
        ntp_server_reply(&answer, &STANDING, request.arrived, &reply);
    BATON_ASSERT(reply.size <= packet.size);
    free((void *)request.packet.data);
    return reply;
}

static void spend_cookies(struct pair *p)
{
    while (p->session.cookie_count > 0)
        ask(p);
}

static void receive(struct pair *p, struct bytes packet)
{
    struct ntp_measurement m;
    struct error why;
    char *copy = fuzz_copy(packet);
    p->session.cookie_count = 0;
    ntp_client_receive(&p->client, (struct bytes){copy, packet.size}, (struct mono_time){NS_PER_MS},
                       &m, &why);
    spend_cookies(p);
    free(copy);
}

static void respond(struct pair *p, struct bytes request, struct buffer *response)
{
    nts_ke_respond(request, &p->cookie_keys, &p->session.keys, 1123, p->entropy, response);
    BATON_ASSERT(nts_ke_is_complete(buffer_bytes(response)));
}

static void take_response(struct pair *p, struct bytes response)
{
    struct address server = {"host", NTP_PORT};
    struct error err;
    p->session.cookie_count = 0;
    nts_ke_is_complete(response);
    if (!nts_ke_read_response(response, &p->session, &server, &err))
        return;
    BATON_ASSERT(p->session.cookie_count > 0 && address_is_host(server.host) && server.port > 0);
    spend_cookies(p);
}

static void seal_and_send(struct pair *p, unsigned choice, struct bytes input)
{
    struct ntp_packet plain = {.size = input.size};
    if (input.size > NTP_PACKET_MAX - SEAL_ROOM)
        return;
    memcpy(plain.data, input.data, input.size);
    if (choice == REQUEST_TO_SEAL) {
        nts_protect_request(&p->session, p->entropy, &plain);
        serve(p, ntp_packet_bytes(&plain));
        return;
    }
    struct ntp_packet reply = serve(p, ntp_packet_bytes(&p->request));
    struct nts_request request = {{p->session.request_id, NTS_ID_SIZE}, .keys = p->session.keys};
    reply.size = NTP_HEADER_SIZE;
    nts_protect_reply(&request, &plain, (char[NTS_NONCE_SIZE]){0}, &reply);
    receive(p, ntp_packet_bytes(&reply));
}

void fuzz_input(struct bytes input)
{
    struct pair p;
    struct buffer response = {0};
    unsigned choice = fuzz_choose(&input, CHOICES);
    pair_open(&p);
    if (choice == KE_REQUEST)
        respond(&p, input, &response);
    else if (choice == KE_RESPONSE)
        take_response(&p, input);
    else if (choice == REQUEST)
        serve(&p, input);
    else if (choice == REPLY)
        receive(&p, input);
    else
        seal_and_send(&p, choice, input);
    buffer_free(&response);
}

void fuzz_make_seeds(void)
{
    struct pair p;
    struct buffer request = {0}, response = {0};
    struct ntp_packet cookies;
    pair_open(&p);
    struct ntp_packet reply = serve(&p, ntp_packet_bytes(&p.request));
    nts_ke_write_request(&request);
    respond(&p, buffer_bytes(&request), &response);
    nts_make_cookies(&p.cookie_keys, &(struct nts_request){.cookies_wanted = 2}, p.entropy,
                     &cookies);
    fuzz_seed(KE_REQUEST, buffer_bytes(&request));
    fuzz_seed(KE_RESPONSE, buffer_bytes(&response));
    fuzz_seed(REQUEST, ntp_packet_bytes(&p.request));
    fuzz_seed(REPLY, ntp_packet_bytes(&reply));
    fuzz_seed(REQUEST_TO_SEAL, (struct bytes){p.request.data, NTP_HEADER_SIZE});
    fuzz_seed(FIELDS_TO_SEAL, ntp_packet_bytes(&cookies));
    buffer_free(&request);
    buffer_free(&response);
}
