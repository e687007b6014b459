#include "client/client.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "client/pool.h"
#include "os/clock.h"
#include "wire/resp.h"

enum {
    /* A node with an unanswered call is asked for its STATUS on a second connection. If it is
     * silent or without a majority for DOUBT_MS, the call moves to a node that does better. At
     * worst that takes as long as the cluster takes to drop a hung node. */
    FIRST_CHECK_MS = 50,
    CHECK_MS = 250,
    DOUBT_MS = 200,

    RETRY_MS = 50,      /* Between questions, while no node will do. */
    RESEND_MS = 400,    /* For a call that should not wait, to a node that says all is well. */
    REFRESH_MS = 2000,  /* Keeps the other nodes' reports and connections ready for a failover. */
    BETTER_MS = 20,     /* How long a call waits to hear from a node that suits it better. */
    HEAD_START_MS = 10, /* For the first server, over TLS. */
    BRIEF_MS = 100,     /* A client that lives longer is worth a handshake with every server. */
    SURVEY_MS = 100,
    SLEEP_MAX_MS = 1000, /* poll() does not count the time that the machine is suspended. */
};

struct client {
    struct pool pool;
    bool trusted; /* The list has been found to name one cluster. */
    bool expects; /* It was told its cluster. */
    struct error err;
    struct mono_time now, wake;

    bool calling;
    struct call call;
    struct buffer words;
    struct mono_time began;
    unsigned copies;
    struct span resend_after;

    struct server *target; /* Where the call is now, if anywhere. */
    struct connection line;
    struct mono_time sent;
    struct mono_time doubted; /* The first question since its last good answer, or MONO_NEVER. */
};

struct client *client_new(const struct client_settings *settings)
{
    struct client *c = mem_alloc(sizeof *c);
    pool_init(&c->pool, settings);
    c->line = CONNECTION_CLOSED;
    return c;
}

bool client_read_keys(struct client *c, struct error *err)
{
    return keyring_refresh(&c->pool.keyring, err);
}

struct tls_credentials *client_credentials(const struct client *c)
{
    return c->pool.keyring.credentials;
}

static void hang_up(struct client *c)
{
    connection_close(&c->line);
    c->target = NULL;
}

void client_disconnect(struct client *c)
{
    hang_up(c);
    c->calling = false;
    for (size_t i = 0; i < c->pool.count; i++)
        server_disconnect(&c->pool.servers[i]);
}

void client_free(struct client *c)
{
    hang_up(c);
    pool_free(&c->pool);
    buffer_free(&c->words);
    free(c);
}

const char *client_error(const struct client *c)
{
    return c->err.text;
}

enum client_result client_fail(struct client *c, enum client_result result, const char *format, ...)
{
    struct error err; /* The arguments may include the last error. */
    va_list args;
    va_start(args, format);
    vsnprintf(err.text, sizeof err.text, format, args);
    va_end(args);
    c->err = err;
    return result;
}

bool client_explain_delay(const struct client *c, struct error *why)
{
    if (!c->calling || mono_since(c->now, c->began).ns < FIRST_CHECK_MS * NS_PER_MS)
        return false;
    pool_explain(&c->pool, why);
    return true;
}

bool client_has_contact(const struct client *c)
{
    return c->pool.contacted;
}

struct bytes client_cluster(const struct client *c)
{
    return buffer_bytes(&c->pool.cluster);
}

void client_expect_cluster(struct client *c, struct bytes id)
{
    if (c->pool.cluster.size > 0 || id.size == 0)
        return;
    buffer_append(&c->pool.cluster, id.data, id.size);
    c->expects = true;
}

bool client_met_stranger(const struct client *c)
{
    return c->pool.stranger != NULL;
}

unsigned client_copies_sent(const struct client *c)
{
    return c->copies;
}

/* Whether `delay_ms` have passed since `t`. If not, the next sleep ends when they have. */
static bool due(struct client *c, struct mono_time t, int64_t delay_ms)
{
    t = mono_add(t, span_ms(delay_ms));
    if (mono_before(c->now, t))
        c->wake = mono_min(c->wake, t);
    return !mono_before(c->now, t);
}

static void ask_others(struct client *c, int64_t interval_ms)
{
    for (size_t i = 0; i < c->pool.count; i++) {
        struct server *s = &c->pool.servers[i];
        if (s == c->target || s->asking)
            continue;
        if (s->asked.ns == 0 || due(c, s->asked, interval_ms))
            server_ask(s, c->now);
        if (!s->asking)
            due(c, s->asked, interval_ms);
    }
}

static void put_wait(struct buffer *out, struct mono_time now, struct mono_time until)
{
    resp_put_text(out, "WAIT");
    if (until.ns == MONO_NEVER.ns)
        resp_put_text(out, "FOREVER");
    else
        resp_put_number_string(out, span_to_ms_up(mono_since(mono_max(until, now), now)));
}

static void send_to(struct client *c, struct server *s)
{
    hang_up(c);
    c->target = s;
    c->line = server_lend(s);
    c->sent = c->now;
    c->doubted = MONO_NEVER;
    c->copies++;

    resp_put_array(&c->line.out, c->call.word_count + (c->call.queues ? 2 : 0));
    buffer_append(&c->line.out, c->words.data, c->words.size);
    if (c->call.queues) {
        put_wait(&c->line.out, c->now, c->call.wait_until);
        connection_keep_alive(&c->line);
    }
    if (!connection_flush(&c->line, &s->why)) {
        hang_up(c);
        c->wake = c->now;
    }
}

/* The coordinator answers soonest. But a place in a queue is remembered by the node that took the
 * request, so one taken through another node outlives the coordinator. */
static struct server *pick(struct client *c, struct mono_time since)
{
    return pool_pick(&c->pool, c->target, since, !c->call.queues);
}

static bool knows_cluster(const struct client *c)
{
    return c->trusted || (c->expects && !c->call.acquires);
}

/* A handshake costs each end milliseconds of CPU, more than all the rest of a short job. So over
 * TLS a new client leaves the other servers alone, unless the first is slow or will not do. */
static bool first_suffices(struct client *c)
{
    const struct server *first = &c->pool.servers[0];
    if (!client_credentials(c) || c->call.queues)
        return false;
    if (!c->pool.contacted)
        return first->asking && !due(c, first->asked, HEAD_START_MS);
    return c->trusted && first->serving && server_is_ready(first) &&
           mono_since(c->now, c->pool.first_answer).ns < BRIEF_MS * NS_PER_MS;
}

static void ask_if_new(struct client *c, struct server *s)
{
    if (s->asked.ns == 0)
        server_ask(s, c->now);
}

static void find_target(struct client *c)
{
    ask_if_new(c, &c->pool.servers[0]);
    c->trusted = c->trusted || due(c, pool_trusted_from(&c->pool), 0);
    bool first_only = first_suffices(c);
    for (size_t i = 1; i < c->pool.count && !first_only; i++)
        ask_if_new(c, &c->pool.servers[i]);
    struct server *s = knows_cluster(c) ? pick(c, (struct mono_time){0}) : NULL;
    if (s && (!s->serving || (s->coordinates && c->call.queues)) && pool_any_asking(&c->pool) &&
        !due(c, c->began, BETTER_MS))
        return;
    if (s)
        send_to(c, s);
    if (!first_only)
        ask_others(c, c->target ? REFRESH_MS : RETRY_MS);
}

static void check_target(struct client *c)
{
    struct server *s = c->target;
    if (s->serving && !mono_before(s->answered, c->doubted))
        c->doubted = MONO_NEVER;
    bool first = !mono_before(c->sent, s->asked);
    if (s->asking || !(first ? due(c, c->sent, FIRST_CHECK_MS) : due(c, s->asked, CHECK_MS)))
        return;
    c->doubted = mono_min(c->doubted, c->now);
    server_ask(s, c->now);
    due(c, s->asked, CHECK_MS);
}

static void leave_if_failing(struct client *c)
{
    if (!due(c, c->doubted, DOUBT_MS))
        return;
    const struct server *s = c->target;
    bool silent = s->down || (s->asking && due(c, s->asked, DOUBT_MS));
    struct server *other = pick(c, c->doubted);
    if (other && (silent || (other->serving && other->epoch >= s->epoch)))
        send_to(c, other);
    else
        ask_others(c, silent ? RETRY_MS : CHECK_MS);
}

/* A firewall can drop one connection and spare the next. The delay doubles for slow links. */
static void resend_if_stuck(struct client *c)
{
    struct server *s = c->target;
    if (c->call.queues || !server_is_ready(s) || !s->serving || !pool_includes(&c->pool, s) ||
        !due(c, mono_add(c->sent, c->resend_after), 0))
        return;
    c->resend_after.ns *= 2;
    send_to(c, s);
}

static void route(struct client *c)
{
    if (c->target)
        leave_if_failing(c);
    if (c->target)
        resend_if_stuck(c);
    if (!c->target)
        find_target(c);
    if (c->target) {
        check_target(c);
        due(c, c->doubted, DOUBT_MS);
    }
}

/* poll() refuses more entries than the process may have descriptors, so leave out the unused. */
static void poll_open(struct pollfd *fds, size_t count, struct span sleep)
{
    struct pollfd open[INTERRUPT_FDS + 1 + SERVERS_MAX * SERVER_FDS];
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        if (fds[i].fd >= 0)
            open[used++] = fds[i];
    }
    struct timespec timeout = {sleep.ns / NS_PER_S, sleep.ns % NS_PER_S};
    if (ppoll(open, used, &timeout, NULL) <= 0)
        return;
    for (size_t i = 0, k = 0; i < count && k < used; i++) {
        if (fds[i].fd >= 0)
            fds[i].revents = open[k++].revents;
    }
}

struct events {
    bool interrupted, line;
};

/* Sleeps until `c->wake` at most, and lets the servers handle what has come for them. */
static struct events sleep_once(struct client *c, struct interrupt interrupt)
{
    enum { LINE = INTERRUPT_FDS, POOL };
    struct pollfd fds[POOL + SERVERS_MAX * SERVER_FDS];
    for (size_t i = 0; i < INTERRUPT_FDS; i++)
        fds[i] = (struct pollfd){.fd = interrupt.fds[i], .events = POLLIN};
    fds[LINE] = connection_pollfd(&c->line);
    pool_pollfds(&c->pool, fds + POOL);
    /* Most calls end in their first sleep, which is short. Idle connections can wait that long to
     * be found closed, and watching them is much of what a call costs. */
    if (c->target && c->sent.ns == c->now.ns && !pool_any_asking(&c->pool)) {
        for (size_t i = 0; i < c->pool.count * SERVER_FDS; i += SERVER_FDS)
            fds[POOL + i].fd = -1;
    }

    struct mono_time wake = mono_min(c->wake, interrupt.at);
    wake = mono_min(wake, mono_add(c->now, span_ms(SLEEP_MAX_MS)));
    for (size_t i = 0; i < c->pool.count; i++) {
        if (c->pool.servers[i].asking)
            wake = mono_min(wake, c->pool.servers[i].give_up);
    }
    poll_open(fds, POOL + c->pool.count * SERVER_FDS, os_sleep_span(c->now, wake));

    c->now = os_now();
    c->wake = MONO_NEVER;
    pool_step(&c->pool, fds + POOL, c->now);
    struct events events = {!mono_before(c->now, interrupt.at), fds[LINE].revents != 0};
    for (size_t i = 0; i < INTERRUPT_FDS; i++)
        events.interrupted |= fds[i].revents != 0;
    return events;
}

static enum client_result read_error(struct client *c, struct bytes text)
{
    static const struct {
        const char *word;
        enum client_result result;
    } ERRORS[] = {{"LOST", CLIENT_LOST},
                  {"NOQUORUM", CLIENT_UNAVAILABLE},
                  {"QUARANTINE", CLIENT_QUARANTINE},
                  {"DEADLOCK", CLIENT_DEADLOCK},
                  {"NOSYNC", CLIENT_NO_TIME},
                  {"NOAUTH", CLIENT_NOT_AUTHORISED}};

    const char *space = memchr(text.data, ' ', text.size);
    struct bytes word = {text.data, space ? (size_t)(space - text.data) : text.size};
    enum client_result result = CLIENT_REFUSED;
    for (size_t i = 0; i < COUNT_OF(ERRORS); i++) {
        if (bytes_is_word(word, ERRORS[i].word))
            result = ERRORS[i].result;
    }
    struct buffer shown = {0};
    /* A node escapes the names in its errors, so leave its backslashes single. */
    for (const char *slash; (slash = memchr(text.data, '\\', text.size));) {
        size_t before = (size_t)(slash - text.data);
        text_escape(&shown, (struct bytes){text.data, before});
        buffer_append(&shown, slash, 1);
        text = bytes_skip(text, before + 1);
    }
    text_escape(&shown, text);
    client_fail(c, result, "%s", shown.data);
    buffer_free(&shown);
    return result;
}

/* Returns whether the call has its answer. */
static bool read_line(struct client *c, struct reply *reply, enum client_result *result)
{
    if (!connection_step(&c->line, &reply->value, &c->target->why)) {
        hang_up(c);
        return false;
    }
    struct resp_item item;
    struct bytes rest = reply->value;
    if (resp_take(&rest, &item) != RESP_OK)
        return false;
    *result = item.kind == RESP_ERROR ? read_error(c, item.text) : CLIENT_OK;
    if (*result == CLIENT_UNAVAILABLE) { /* Another node may have a majority. */
        c->target->serving = false;
        hang_up(c);
        return false;
    }
    reply->sent = c->sent;
    server_take_back(c->target, &c->line);
    return true;
}

static enum client_result unavailable(struct client *c)
{
    pool_explain(&c->pool, &c->err);
    return pool_unauthorised(&c->pool) ? CLIENT_NOT_AUTHORISED : CLIENT_UNAVAILABLE;
}

static enum client_result mixed_clusters(struct client *c)
{
    pool_explain_stranger(&c->pool, &c->err);
    return CLIENT_MIXED_CLUSTERS;
}

static enum client_result end_call(struct client *c, enum client_result result)
{
    hang_up(c);
    c->calling = false;
    return result;
}

void client_begin(struct client *c, const struct call *call)
{
    hang_up(c);
    c->calling = true;
    c->call = *call;
    c->call.words = NULL;
    c->words.size = 0;
    for (size_t i = 0; i < call->word_count; i++)
        resp_put_string(&c->words, call->words[i]);
    c->began = os_now();
    c->copies = 0;
    c->resend_after = span_ms(RESEND_MS);
}

enum client_result client_await(struct client *c, struct interrupt interrupt, struct reply *reply)
{
    c->now = os_now();
    c->wake = MONO_NEVER;
    for (;;) {
        if (c->calling) {
            /* A grant that we have is still renewed and released, in its own cluster. */
            if (c->pool.stranger && (c->call.acquires || !knows_cluster(c)))
                return end_call(c, mixed_clusters(c));
            route(c);
            /* Nodes that have answered before may be restarting. Otherwise the list is wrong. */
            if (!c->pool.contacted && pool_all_down(&c->pool))
                return end_call(c, unavailable(c));
            c->wake = mono_min(c->wake, c->call.deadline);
        }
        struct events events = sleep_once(c, interrupt);
        enum client_result result;
        if (events.line && read_line(c, reply, &result))
            return end_call(c, result);
        if (events.interrupted)
            return client_fail(c, CLIENT_INTERRUPTED, "interrupted");
        if (c->calling && due(c, c->call.deadline, 0))
            return end_call(c, unavailable(c));
    }
}

static bool answered_since(const struct server *s, struct mono_time t)
{
    return s->report.size > 0 && !mono_before(s->answered, t);
}

static void collect_reports(const struct pool *p, struct mono_time since, struct survey *out)
{
    const struct server *best = NULL;
    out->count = 0;
    for (size_t i = 0; i < p->count; i++) {
        const struct server *s = &p->servers[i];
        if (!answered_since(s, since))
            continue;
        out->reports[out->count++] = buffer_bytes(&s->report);
        if (!best || s->epoch > best->epoch ||
            (s->epoch == best->epoch && s->serving && !best->serving)) {
            best = s;
            out->reports[out->count - 1] = out->reports[0];
            out->reports[0] = buffer_bytes(&s->report);
        }
    }
}

enum client_result client_survey(struct client *c, struct mono_time deadline, struct survey *out)
{
    end_call(c, CLIENT_OK);
    struct mono_time began = c->now = os_now();
    ask_others(c, 0);
    out->count = 0;
    while (pool_any_asking(&c->pool) && mono_before(c->now, deadline)) {
        c->wake = deadline;
        sleep_once(c, NO_INTERRUPT);
        collect_reports(&c->pool, began, out);
        if (out->count > 0)
            deadline = mono_min(deadline, mono_add(c->now, span_ms(SURVEY_MS)));
    }
    if (c->pool.stranger)
        return mixed_clusters(c);
    return out->count > 0 ? CLIENT_OK : unavailable(c);
}
