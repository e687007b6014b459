#include "client/server.h"

#include "base/text.h"
#include "client/report.h"
#include "wire/resp.h"

enum { ANSWER_TIMEOUT_MS = 3000, NEXT_ADDRESS_MS = 500 };

void server_init(struct server *s, const struct address *address, struct keyring *keyring)
{
    *s = (struct server){.keyring = keyring, .spare = CONNECTION_CLOSED};
    endpoint_init(&s->endpoint, address);
    error_set(&s->why, "it cannot be looked up");
}

void server_disconnect(struct server *s)
{
    connection_close(&s->spare);
    endpoint_abandon_lookup(&s->endpoint);
    s->asking = false;
    s->asked = (struct mono_time){0};
}

void server_free(struct server *s)
{
    server_disconnect(s);
    buffer_free(&s->report);
}

static void mark_down(struct server *s)
{
    connection_close(&s->spare);
    s->asking = false;
    s->down = true;
}

static bool open_spare(struct server *s)
{
    s->spare.refused = !keyring_refresh(s->keyring, &s->why);
    return !s->spare.refused &&
           connection_open(&s->spare, &s->endpoint, s->keyring->credentials, s->attempt, &s->why);
}

static bool send_question(struct server *s, struct mono_time now)
{
    struct endpoint *e = &s->endpoint;
    bool opening = !connection_is_open(&s->spare);
    bool has_others = opening && e->next + 1 < e->count;
    s->give_up = mono_add(now, span_ms(has_others ? NEXT_ADDRESS_MS : ANSWER_TIMEOUT_MS));
    if (opening && !open_spare(s))
        return false;
    resp_put_array(&s->spare.out, 1);
    resp_put_text(&s->spare.out, "STATUS");
    return connection_flush(&s->spare, &s->why);
}

/* The question has failed. A name such as localhost has several addresses: try the others. */
static void try_elsewhere(struct server *s, struct mono_time now)
{
    struct tls_credentials *credentials = s->keyring->credentials;
    s->unauthorised = s->spare.refused;
    /* During a rotation, the node may have dropped one of our keys and kept another. */
    if (s->spare.refused && credentials && ++s->attempt % tls_credentials_attempts(credentials)) {
        connection_close(&s->spare);
        if (send_question(s, now))
            return;
    }
    /* The node has been found, and what its other addresses say would only hide its answer. */
    while (!(s->unauthorised && connection_is_open(&s->spare)) && endpoint_advance(&s->endpoint)) {
        connection_close(&s->spare);
        if (send_question(s, now))
            return;
    }
    mark_down(s);
}

void server_ask(struct server *s, struct mono_time now)
{
    BATON_ASSERT(!s->asking);
    s->asking = true;
    s->asked = now;
    s->give_up = MONO_NEVER;
    if (s->down || s->endpoint.count == 0) /* It may have moved. */
        endpoint_look_up(&s->endpoint, now);
    if (s->endpoint.count == 0) {
        if (s->endpoint.lookup_fd < 0)
            mark_down(s);
    } else if (!send_question(s, now)) {
        try_elsewhere(s, now);
    }
}

static void on_lookup(struct server *s, struct mono_time now)
{
    bool awaited = s->asking && s->endpoint.count == 0;
    struct error err;
    bool found = endpoint_finish_lookup(&s->endpoint, &err);
    if (awaited && !found) {
        s->why = err;
        mark_down(s);
    } else if (awaited && !send_question(s, now)) {
        try_elsewhere(s, now);
    }
}

static bool check_report(struct server *s, struct bytes reply)
{
    struct resp_item item;
    struct bytes rest = reply;
    resp_take(&rest, &item);
    s->spare.refused = item.kind == RESP_ERROR && item.text.size >= strlen("NOAUTH") &&
                       memcmp(item.text.data, "NOAUTH", strlen("NOAUTH")) == 0;
    if (item.kind == RESP_ERROR)
        return error_set(&s->why, "it answered '%s'", text_show(item.text).text);
    return report_text(reply, "state").size > 0 || error_set(&s->why, "it is not a baton node");
}

static void keep_report(struct server *s, struct bytes reply, struct mono_time now)
{
    s->asking = s->down = s->unauthorised = false;
    s->answered = now;
    s->report.size = 0;
    buffer_append(&s->report, reply.data, reply.size);

    struct bytes report = buffer_bytes(&s->report), state = report_text(report, "state");
    s->cluster = report_text(report, "cluster");
    s->epoch = report_number(report, "epoch");
    s->serving = report_is_active(report) || bytes_is_word(state, "quarantine");
    s->coordinates = bytes_equal(report_text(report, "node"), report_text(report, "coordinator"));
}

static void on_ready(struct server *s, struct mono_time now)
{
    struct bytes reply;
    bool ok = connection_step(&s->spare, &reply, &s->why);
    if (s->asking && ok && reply.size == 0)
        return;
    if (!s->asking)
        connection_close(&s->spare);
    else if (ok && check_report(s, reply))
        keep_report(s, reply, now);
    else
        try_elsewhere(s, now);
}

void server_pollfds(const struct server *s, struct pollfd fds[static SERVER_FDS])
{
    fds[0] = connection_pollfd(&s->spare);
    fds[1] = (struct pollfd){.fd = s->endpoint.lookup_fd, .events = POLLIN};
}

void server_step(struct server *s, const struct pollfd fds[static SERVER_FDS], struct mono_time now)
{
    if (fds[0].revents)
        on_ready(s, now);
    if (fds[1].revents)
        on_lookup(s, now);
    if (s->asking && !mono_before(now, s->give_up)) {
        error_set(&s->why, "it does not answer");
        try_elsewhere(s, now);
    }
}

bool server_is_ready(const struct server *s)
{
    return connection_is_open(&s->spare) && !s->asking;
}

struct connection server_lend(struct server *s)
{
    BATON_ASSERT(server_is_ready(s));
    struct connection lent = s->spare;
    s->spare = CONNECTION_CLOSED;
    return lent;
}

void server_take_back(struct server *s, struct connection *lent)
{
    connection_close(&s->spare);
    s->spare = *lent;
    s->asking = s->down = false;
    *lent = CONNECTION_CLOSED;
}

bool server_vouches_for(const struct server *s, const struct address *address)
{
    struct address_text wanted = address_show(address);
    struct bytes nodes = report_items(buffer_bytes(&s->report), "nodes"), node;
    while (resp_take_value(&nodes, &node) == RESP_OK) {
        if (bytes_is_word(report_text(node, "address"), wanted.text))
            return true;
    }
    return false;
}
