#include "client/lease.h"

#include <nettle/base16.h>

#include "base/text.h"
#include "os/clock.h"
#include "wire/limits.h"
#include "wire/resp.h"

enum {
    FAILOVER_MS = 1000, /* Enough for the cluster and for us to get past a hung node. */
    RELEASE_MIN_MS = 200,
    RENEW_RETRY_MS = 100,
    STALE_GRANTS_MAX = 3, /* Of those that come after the wait is over. */
    WORDS_MAX = 26,
};

struct command {
    struct bytes words[WORDS_MAX];
    size_t count;
    char digits[WORDS_MAX][RESP_DIGITS_MAX];
};

static void add(struct command *m, struct bytes word)
{
    BATON_ASSERT(m->count < WORDS_MAX);
    m->words[m->count++] = word;
}

static void add_number(struct command *m, int64_t number)
{
    BATON_ASSERT(m->count < WORDS_MAX);
    add(m, resp_decimal(m->digits[m->count], number));
}

static void add_text_option(struct command *m, const char *key, struct bytes value)
{
    if (value.size == 0)
        return;
    add(m, bytes_of(key));
    add(m, value);
}

static void add_number_option(struct command *m, const char *key, int64_t value)
{
    if (value == 0)
        return;
    add(m, bytes_of(key));
    add_number(m, value);
}

static void add_span_option(struct command *m, const char *key, struct span value)
{
    add_number_option(m, key, span_to_ms_up(value));
}

static struct mono_time in_ms(int64_t ms)
{
    return mono_add(os_now(), span_ms(ms));
}

static void begin(struct client *c, const struct command *m, struct call call)
{
    call.words = m->words;
    call.word_count = m->count;
    client_begin(c, &call);
}

static void begin_on_grant(struct client *c, const char *verb, struct bytes name, int64_t token,
                           struct span ttl, struct mono_time deadline)
{
    struct command m = {.words = {bytes_of(verb), name}, .count = 2};
    add_number(&m, token);
    add_span_option(&m, "TTL", ttl);
    begin(c, &m, (struct call){.deadline = deadline});
}

static bool take_number(struct bytes *in, int64_t *number)
{
    struct resp_item item;
    if (resp_take(in, &item) != RESP_OK || item.kind != RESP_INT)
        return false;
    *number = item.number;
    return item.number >= 0;
}

static bool take_expiry(struct reply *reply, struct mono_time *expires)
{
    int64_t valid_ms;
    if (!take_number(&reply->value, &valid_ms) || valid_ms > INT64_MAX / NS_PER_MS)
        return false;
    *expires = mono_add(reply->sent, span_ms(valid_ms));
    return true;
}

static enum client_result strange_reply(struct client *c)
{
    return client_fail(c, CLIENT_REFUSED, "the server's reply makes no sense; is it a baton node?");
}

/* For the commands that answer 1 if the grant or request was there, and 0 if not. */
static enum client_result await_found(struct client *c, struct interrupt interrupt)
{
    struct reply reply;
    int64_t found;
    enum client_result result = client_await(c, interrupt, &reply);
    if (result != CLIENT_OK)
        return result;
    if (!take_number(&reply.value, &found))
        return strange_reply(c);
    return found ? CLIENT_OK : client_fail(c, CLIENT_LOST, "it has run out, or was released");
}

static enum client_result await_renewal(struct client *c, struct interrupt interrupt,
                                        struct mono_time *expires)
{
    struct reply reply;
    enum client_result result = client_await(c, interrupt, &reply);
    return result != CLIENT_OK || take_expiry(&reply, expires) ? result : strange_reply(c);
}

static enum client_result release(struct client *c, struct bytes name, int64_t token,
                                  struct mono_time deadline, struct interrupt interrupt)
{
    begin_on_grant(c, "UNLOCK", name, token, (struct span){0}, deadline);
    enum client_result result = await_found(c, interrupt);
    /* An earlier copy may have done the job, and lost its reply. */
    return result == CLIENT_LOST && client_copies_sent(c) > 1 ? CLIENT_OK : result;
}

enum client_result grant_renew(struct client *c, struct bytes name, int64_t token, struct span ttl,
                               struct mono_time *expires)
{
    begin_on_grant(c, "RENEW", name, token, ttl, in_ms(FAILOVER_WAIT_MS));
    return await_renewal(c, NO_INTERRUPT, expires);
}

enum client_result grant_check(struct client *c, struct bytes name, int64_t token)
{
    begin_on_grant(c, "CHECK", name, token, (struct span){0}, in_ms(FAILOVER_WAIT_MS));
    return await_found(c, NO_INTERRUPT);
}

enum client_result grant_release(struct client *c, struct bytes name, int64_t token)
{
    return release(c, name, token, in_ms(FAILOVER_WAIT_MS), NO_INTERRUPT);
}

enum client_result lease_release(struct client *c, struct lease *lease, struct interrupt interrupt)
{
    struct mono_time deadline = mono_max(lease->expires, in_ms(RELEASE_MIN_MS));
    lease->renewing = false;
    return release(c, lease->name, lease->token, mono_min(deadline, in_ms(FAILOVER_WAIT_MS)),
                   interrupt);
}

/* Normally after a third of the TTL. But a holder starts to stop when a quarter is left, so a short
 * lease is renewed sooner, to leave room for a failover before that. */
static void plan_renewal(struct lease *lease)
{
    int64_t ttl_ns = lease->ttl.ns, after_ns = ttl_ns * 3 / 4 - FAILOVER_MS * NS_PER_MS;
    after_ns = after_ns > ttl_ns / 3 ? ttl_ns / 3 : after_ns < ttl_ns / 10 ? ttl_ns / 10 : after_ns;
    lease->renew_at = mono_add(lease->expires, (struct span){after_ns - ttl_ns});
}

enum client_result lease_keep(struct client *c, struct lease *lease, struct interrupt interrupt)
{
    for (;;) {
        if (!lease->renewing) {
            struct reply none;
            struct interrupt idle = interrupt;
            idle.at = mono_min(idle.at, lease->renew_at);
            client_await(c, idle, &none);
            if (mono_before(os_now(), lease->renew_at))
                return CLIENT_INTERRUPTED;
            begin_on_grant(c, "RENEW", lease->name, lease->token, lease->ttl, lease->expires);
        }
        struct mono_time expires = lease->expires;
        enum client_result result = await_renewal(c, interrupt, &expires);
        lease->renewing = result == CLIENT_INTERRUPTED;
        if (result == CLIENT_OK) {
            lease->expires = mono_max(lease->expires, expires);
            plan_renewal(lease);
        }
        if (result == CLIENT_OK || result == CLIENT_INTERRUPTED)
            return result;
        if (result == CLIENT_LOST || !mono_before(os_now(), lease->expires))
            return CLIENT_LOST;
        lease->renew_at = in_ms(RENEW_RETRY_MS);
    }
}

struct unique unique_word(void)
{
    uint8_t bits[16];
    struct unique word = {""};
    os_random(bits, sizeof bits);
    base16_encode_update(word.text, sizeof bits, bits);
    return word;
}

/* One request, under one ID, however often it is sent. */
struct attempt {
    struct client *client;
    const struct lock_request *request;
    struct interrupt interrupt;
    struct mono_time wait_until;
    struct unique id;
    bool left_something; /* A grant or a place in the queue may exist under this ID. */
};

static enum client_result read_grant(struct attempt *a, struct reply *reply, struct lease *lease)
{
    struct resp_item item;
    resp_take(&reply->value, &item);
    if (item.kind == RESP_NIL)
        return client_fail(a->client, CLIENT_BUSY, "somebody else has it");
    *lease = (struct lease){.name = a->request->name, .ttl = a->request->ttl};
    bool sound = item.kind == RESP_ARRAY && take_number(&reply->value, &lease->token) &&
                 take_expiry(reply, &lease->expires);
    return sound ? CLIENT_OK : strange_reply(a->client);
}

static enum client_result send_lock(struct attempt *a, struct call call, struct lease *lease)
{
    const struct lock_request *r = a->request;
    struct command m = {.words = {bytes_of("LOCK"), r->name}, .count = 2};
    add_span_option(&m, "TTL", r->ttl);
    add_span_option(&m, "ATLEAST", r->at_least);
    add_text_option(&m, "VALUE", r->value);
    add_text_option(&m, "OWNER", r->owner);
    add_text_option(&m, "ID", bytes_of(a->id.text));
    add_text_option(&m, "HOST", r->host);
    add_text_option(&m, "LABEL", r->label);
    add_number_option(&m, "PID", r->pid);
    add_number_option(&m, "SLOTS", r->slots);
    add_number_option(&m, "WEIGHT", r->weight);
    if (r->shared)
        add(&m, bytes_of("SHARED"));
    if (r->preempts)
        add(&m, bytes_of("PREEMPT"));
    /* A try revokes nobody, but this way a cluster that cannot preempt says so at once. */
    if (r->preempts && !call.queues)
        add_text_option(&m, "WAIT", bytes_of("0"));
    call.acquires = true;
    begin(a->client, &m, call);

    struct reply reply;
    enum client_result result = client_await(a->client, a->interrupt, &reply);
    if (result == CLIENT_OK)
        result = read_grant(a, &reply, lease);
    bool refused = result == CLIENT_BUSY || result == CLIENT_QUARANTINE ||
                   result == CLIENT_DEADLOCK || result == CLIENT_NOT_AUTHORISED;
    a->left_something |= client_copies_sent(a->client) > (refused ? 1 : 0);
    return result;
}

/* Tries first, since the try and the wait are best sent to different nodes. */
static enum client_result try_then_wait(struct attempt *a, struct lease *lease)
{
    enum client_result result =
        send_lock(a, (struct call){.deadline = in_ms(FAILOVER_WAIT_MS)}, lease);
    bool may_pass = result == CLIENT_BUSY || result == CLIENT_QUARANTINE ||
                    (result == CLIENT_UNAVAILABLE && client_has_contact(a->client));
    if (!may_pass || !mono_before(os_now(), a->wait_until))
        return result;
    if (a->request->on_wait)
        a->request->on_wait(a->request, result);
    struct call call = {.deadline = mono_add(a->wait_until, span_ms(FAILOVER_MS)),
                        .queues = true,
                        .wait_until = a->wait_until};
    return send_lock(a, call, lease);
}

static bool is_fresh(const struct lease *lease)
{
    return mono_since(lease->expires, os_now()).ns >= lease->ttl.ns / 2;
}

/* A long wait, a failover or a pause of this process may have used up the lease. */
static enum client_result freshen(struct attempt *a, struct lease *lease)
{
    struct mono_time deadline = in_ms(FAILOVER_WAIT_MS);
    while (!is_fresh(lease)) {
        if (!mono_before(os_now(), deadline))
            return client_fail(a->client, CLIENT_UNAVAILABLE,
                               "the cluster takes more than half of the TTL (%s) to answer; "
                               "use a longer TTL",
                               text_show_span(lease->ttl).text);
        begin_on_grant(a->client, "RENEW", lease->name, lease->token, lease->ttl,
                       in_ms(FAILOVER_WAIT_MS));
        enum client_result result = await_renewal(a->client, a->interrupt, &lease->expires);
        if (result != CLIENT_OK)
            return result;
    }
    plan_renewal(lease);
    return CLIENT_OK;
}

/* CANCEL goes on another connection than the LOCK did, and may overtake it: so if it finds nothing,
 * it is sent once more. */
void lease_withdraw(struct client *c, struct bytes name, struct unique id)
{
    struct error why;
    error_set(&why, "%s", client_error(c));
    struct command m = {.words = {bytes_of("CANCEL"), name, bytes_of(id.text)}, .count = 3};
    struct call call = {.deadline = in_ms(FAILOVER_MS)};
    for (int i = 0; i < 2; i++) {
        begin(c, &m, call);
        if (await_found(c, NO_INTERRUPT) != CLIENT_LOST)
            break;
    }
    client_fail(c, CLIENT_OK, "%s", why.text);
}

enum client_result lease_acquire(struct client *c, const struct lock_request *request,
                                 struct interrupt interrupt, struct lease *lease)
{
    struct mono_time wait_until = mono_add(os_now(), request->wait);
    for (int stale = 0;;) {
        struct attempt a = {c, request, interrupt, wait_until, unique_word(), false};
        if (request->on_id)
            request->on_id(request->context, a.id);
        enum client_result result = try_then_wait(&a, lease);
        bool granted = result == CLIENT_OK;
        if (granted)
            result = freshen(&a, lease);
        if (result != CLIENT_OK && a.left_something)
            lease_withdraw(c, request->name, a.id);

        /* A grant that ran out before we could use it was never ours: ask again. */
        if (!granted || result != CLIENT_LOST ||
            (!mono_before(os_now(), wait_until) && ++stale == STALE_GRANTS_MAX))
            return result;
    }
}
