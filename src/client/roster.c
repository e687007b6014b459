#include "client/roster.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

/* How long to wait for a silent server that might belong to another cluster. Once most of the list
 * agrees, every client with this list will choose alike, and the wait is only to catch a mistake.
 */
enum { UNKNOWN_MAJORITY_MS = 300, UNKNOWN_MINORITY_MS = 10 };

void roster_init(struct roster *r, const struct client_settings *settings)
{
    *r = (struct roster){.count = settings->server_count};
    r->servers = mem_resize(NULL, r->count, sizeof *r->servers);
    for (size_t i = 0; i < r->count; i++)
        server_init(&r->servers[i], &settings->servers[i]);
}

void roster_free(struct roster *r)
{
    for (size_t i = 0; i < r->count; i++)
        server_free(&r->servers[i]);
    free(r->servers);
    buffer_free(&r->cluster);
}

bool roster_includes(const struct roster *r, const struct server *s)
{
    return r->witness && bytes_equal(s->cluster, buffer_bytes(&r->cluster));
}

static void note_report(struct roster *r, const struct server *s)
{
    if (!r->contacted)
        r->first_answer = s->answered;
    r->contacted = true;
    if (s->cluster.size == 0)
        return;
    if (!r->witness) {
        r->witness = s;
        buffer_append(&r->cluster, s->cluster.data, s->cluster.size);
    }
    if (!r->stranger && !roster_includes(r, s))
        r->stranger = s;
}

void roster_pollfds(const struct roster *r, struct pollfd *fds)
{
    for (size_t i = 0; i < r->count; i++)
        server_pollfds(&r->servers[i], fds + i * SERVER_FDS);
}

void roster_step(struct roster *r, const struct pollfd *fds, struct mono_time now)
{
    for (size_t i = 0; i < r->count; i++) {
        struct server *s = &r->servers[i];
        server_step(s, fds + i * SERVER_FDS, now);
        if (s->report.size > 0)
            note_report(r, s);
    }
}

struct mono_time roster_trusted_from(const struct roster *r)
{
    if (!r->witness)
        return MONO_NEVER;
    size_t ours = 0, unknown = 0;
    for (size_t i = 0; i < r->count; i++) {
        const struct server *s = &r->servers[i];
        if (roster_includes(r, s) || server_vouches_for(r->witness, &s->endpoint.address))
            ours++;
        else if (s->report.size == 0 && !s->down)
            unknown++;
    }
    int wait_ms = unknown == 0          ? 0
                  : 2 * ours > r->count ? UNKNOWN_MINORITY_MS
                                        : UNKNOWN_MAJORITY_MS;
    return mono_add(r->first_answer, span_ms(wait_ms));
}

static bool is_better(const struct server *a, const struct server *b, bool want_coordinator)
{
    if (a->serving != b->serving)
        return a->serving;
    if (a->epoch != b->epoch)
        return a->epoch > b->epoch;
    return a->coordinates == want_coordinator && b->coordinates != want_coordinator;
}

struct server *roster_pick(struct roster *r, const struct server *except, struct mono_time since,
                           bool want_coordinator)
{
    struct server *best = NULL;
    for (size_t i = 0; i < r->count; i++) {
        struct server *s = &r->servers[i];
        if (s != except && server_is_ready(s) && roster_includes(r, s) &&
            !mono_before(s->answered, since) && (!best || is_better(s, best, want_coordinator)))
            best = s;
    }
    return best;
}

bool roster_all_down(const struct roster *r)
{
    for (size_t i = 0; i < r->count; i++) {
        if (!r->servers[i].down)
            return false;
    }
    return true;
}

bool roster_any_asking(const struct roster *r)
{
    for (size_t i = 0; i < r->count; i++) {
        if (r->servers[i].asking)
            return true;
    }
    return false;
}

bool roster_unauthorised(const struct roster *r)
{
    for (size_t i = 0; i < r->count; i++) {
        if (r->servers[i].unauthorised)
            return true;
    }
    return false;
}

static const char *describe(const struct roster *r, const struct server *s)
{
    if (s->down)
        return s->why.text;
    if (s->report.size == 0 || (s->asking && s->serving))
        return "it does not answer";
    if (s->cluster.size == 0)
        return "it has not yet met all the founding nodes";
    if (!roster_includes(r, s))
        return "it belongs to another cluster";
    return s->serving ? "it is up" : "it has no majority";
}

void roster_explain(const struct roster *r, struct error *err)
{
    struct buffer list = {0};
    for (size_t i = 0; i < r->count; i++) {
        const struct server *s = &r->servers[i];
        buffer_printf(&list, "%s%s: %s", i ? "; " : "", address_show(&s->endpoint.address).text,
                      describe(r, s));
    }
    if (r->contacted)
        error_set(err, "the cluster is unavailable (%s)", list.data);
    else if (roster_unauthorised(r))
        error_set(err, "not authorised (%s)", list.data);
    else
        error_set(err,
                  "cannot reach a node (%s); start one, or name the right ones in --servers or "
                  "BATON_SERVERS",
                  list.data);
    buffer_free(&list);
}

void roster_explain_stranger(const struct roster *r, struct error *err)
{
    if (r->stranger == r->witness)
        error_set(err, "%s now belongs to a different cluster than it did a moment ago",
                  address_show(&r->witness->endpoint.address).text);
    else
        error_set(err,
                  "%s and %s belong to different clusters, which would each grant the same lock; "
                  "list the nodes of one cluster only",
                  address_show(&r->witness->endpoint.address).text,
                  address_show(&r->stranger->endpoint.address).text);
}
