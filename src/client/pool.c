#include "client/pool.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

/* How long to wait for a silent server that might belong to another cluster. Once most of the list
 * agrees, every client with this list will choose alike, and the wait is only to catch a mistake.
 */
enum { UNKNOWN_MAJORITY_MS = 300, UNKNOWN_MINORITY_MS = 10 };

void pool_init(struct pool *p, const struct client_settings *settings)
{
    *p = (struct pool){.count = settings->server_count, .keyring.files = settings->tls};
    p->servers = mem_resize(NULL, p->count, sizeof *p->servers);
    for (size_t i = 0; i < p->count; i++)
        server_init(&p->servers[i], &settings->servers[i], &p->keyring);
}

void pool_free(struct pool *p)
{
    for (size_t i = 0; i < p->count; i++)
        server_free(&p->servers[i]);
    free(p->servers);
    keyring_free(&p->keyring);
    buffer_free(&p->cluster);
}

bool pool_includes(const struct pool *p, const struct server *s)
{
    return p->cluster.size > 0 && bytes_equal(s->cluster, buffer_bytes(&p->cluster));
}

static void note_report(struct pool *p, const struct server *s)
{
    if (!p->contacted)
        p->first_answer = s->answered;
    p->contacted = true;
    if (s->cluster.size == 0)
        return;
    if (p->cluster.size == 0)
        buffer_append(&p->cluster, s->cluster.data, s->cluster.size);
    if (!p->witness && pool_includes(p, s))
        p->witness = s;
    if (!p->stranger && !pool_includes(p, s))
        p->stranger = s;
}

void pool_pollfds(const struct pool *p, struct pollfd *fds)
{
    for (size_t i = 0; i < p->count; i++)
        server_pollfds(&p->servers[i], fds + i * SERVER_FDS);
}

void pool_step(struct pool *p, const struct pollfd *fds, struct mono_time now)
{
    for (size_t i = 0; i < p->count; i++) {
        struct server *s = &p->servers[i];
        server_step(s, fds + i * SERVER_FDS, now);
        if (s->report.size > 0)
            note_report(p, s);
    }
}

struct mono_time pool_trusted_from(const struct pool *p)
{
    if (!p->witness)
        return MONO_NEVER;
    size_t ours = 0, unknown = 0;
    for (size_t i = 0; i < p->count; i++) {
        const struct server *s = &p->servers[i];
        if (pool_includes(p, s) || server_vouches_for(p->witness, &s->endpoint.address))
            ours++;
        else if (s->report.size == 0 && !s->down)
            unknown++;
    }
    int wait_ms = unknown == 0          ? 0
                  : 2 * ours > p->count ? UNKNOWN_MINORITY_MS
                                        : UNKNOWN_MAJORITY_MS;
    return mono_add(p->first_answer, span_ms(wait_ms));
}

static bool is_better(const struct server *a, const struct server *b, bool want_coordinator)
{
    if (a->serving != b->serving)
        return a->serving;
    if (a->epoch != b->epoch)
        return a->epoch > b->epoch;
    return a->coordinates == want_coordinator && b->coordinates != want_coordinator;
}

struct server *pool_pick(struct pool *p, const struct server *except, struct mono_time since,
                         bool want_coordinator)
{
    struct server *best = NULL;
    for (size_t i = 0; i < p->count; i++) {
        struct server *s = &p->servers[i];
        if (s != except && server_is_ready(s) && pool_includes(p, s) &&
            !mono_before(s->answered, since) && (!best || is_better(s, best, want_coordinator)))
            best = s;
    }
    return best;
}

bool pool_all_down(const struct pool *p)
{
    for (size_t i = 0; i < p->count; i++) {
        if (!p->servers[i].down)
            return false;
    }
    return true;
}

bool pool_any_asking(const struct pool *p)
{
    for (size_t i = 0; i < p->count; i++) {
        if (p->servers[i].asking)
            return true;
    }
    return false;
}

bool pool_unauthorised(const struct pool *p)
{
    if (p->contacted && !pool_all_down(p))
        return false;
    for (size_t i = 0; i < p->count; i++) {
        if (p->servers[i].unauthorised)
            return true;
    }
    return false;
}

static const char *describe(const struct pool *p, const struct server *s)
{
    if (s->down)
        return s->why.text;
    if (s->report.size == 0 || (s->asking && s->serving))
        return "it does not answer";
    if (s->cluster.size == 0)
        return "it has not yet met all the founding nodes";
    if (!pool_includes(p, s))
        return "it belongs to another cluster";
    return s->serving ? "it is up" : "it has no majority";
}

void pool_explain(const struct pool *p, struct error *err)
{
    struct buffer list = {0};
    for (size_t i = 0; i < p->count; i++) {
        const struct server *s = &p->servers[i];
        buffer_printf(&list, "%s", address_show(&s->endpoint.address).text);
        /* The same long refusal from each node would not fit. */
        if (i + 1 < p->count && s->unauthorised && strcmp(describe(p, s), describe(p, s + 1)) == 0)
            buffer_printf(&list, ", ");
        else
            buffer_printf(&list, ": %s%s", describe(p, s), i + 1 < p->count ? "; " : "");
    }
    if (pool_unauthorised(p))
        error_set(err, "not authorised (%s)", list.data);
    else if (p->contacted)
        error_set(err, "the cluster is unavailable (%s)", list.data);
    else
        error_set(err,
                  "cannot reach a node (%s); start one, or name the right ones in --servers or "
                  "BATON_SERVERS",
                  list.data);
    buffer_free(&list);
}

void pool_explain_stranger(const struct pool *p, struct error *err)
{
    if (!p->witness || p->stranger == p->witness)
        error_set(err, "%s now belongs to a different cluster than it did at first",
                  address_show(&p->stranger->endpoint.address).text);
    else
        error_set(err,
                  "%s and %s belong to different clusters, which would each grant the same lock; "
                  "list the nodes of one cluster only",
                  address_show(&p->witness->endpoint.address).text,
                  address_show(&p->stranger->endpoint.address).text);
}
