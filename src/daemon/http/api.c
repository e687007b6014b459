/* /healthz, and the JSON that the page is drawn from. */
#include "daemon/http/answer.h"
#include "lock/browse.h"
#include "node/status.h"
#include "os/clock.h"
#include "report/json.h"

static void read_state(struct node *node, void *state)
{
    *(enum node_state *)state = status_state(node);
}

bool answer_health(struct answer *answer)
{
    enum node_state state;
    if (!bridge_run(answer->bridge, read_state, &state))
        return false;
    if (state != STATE_ACTIVE)
        answer->status = MHD_HTTP_SERVICE_UNAVAILABLE;
    buffer_printf(&answer->body, "%s\n", status_state_name(state));
    return true;
}

/* Frees `resp`. */
static json_t *to_json(struct buffer *resp)
{
    json_t *value = resp_to_json(buffer_bytes(resp), escaped_json_text);
    buffer_free(resp);
    return value;
}

static int append(const char *text, size_t size, void *body)
{
    buffer_append(body, text, size);
    return 0;
}

/* Frees `value`, which may be NULL. */
static bool put_json(struct answer *answer, json_t *value)
{
    bool put = json_dump_callback(value, append, &answer->body, JSON_COMPACT) == 0;
    json_decref(value);
    return put;
}

struct snapshot {
    struct buffer status, extras;
    errand *also;
    void *context;
};

static void read_status(struct node *node, void *snapshot)
{
    struct snapshot *s = snapshot;
    status_put(&s->status, RESP3, node);
    resp_put_map(&s->extras, RESP3, 4);
    resp_put_int_field(&s->extras, "uptime_ms",
                       span_to_ms(mono_since(node->host.now, node->started)));
    resp_put_int_field(&s->extras, "clients", (int64_t)node->client_count);
    resp_put_text(&s->extras, "views");
    meter_put_views(&s->extras, &node->meter, node->host.now);
    resp_put_text(&s->extras, "sources");
    time_service_put_sources(node->time.service, &s->extras, RESP3);
    if (s->also)
        s->also(node, s->context);
}

json_t *answer_take_status(struct answer *answer, errand *also, void *context)
{
    struct snapshot s = {.also = also, .context = context};
    bool taken = bridge_run(answer->bridge, read_status, &s);
    json_t *status = to_json(&s.status);
    json_object_update_new(status, to_json(&s.extras));
    if (taken)
        return status;
    json_decref(status);
    return NULL;
}

bool answer_status(struct answer *answer)
{
    return put_json(answer, answer_take_status(answer, NULL, NULL));
}

/* An argument of the query that is a name, or part of one. It may hold any bytes. */
static bool read_name(struct answer *answer, const char *key, struct bytes *name)
{
    *name = bytes_of("");
    mhd.lookup_connection_value_n(answer->connection, MHD_GET_ARGUMENT_KIND, key, strlen(key),
                                  &name->data, &name->size);
    if (name->size <= LOCK_NAME_MAX)
        return true;
    answer->status = MHD_HTTP_BAD_REQUEST;
    buffer_printf(&answer->body, "'%s' has %zu bytes, and a name has at most %d\n", key, name->size,
                  LOCK_NAME_MAX);
    return false;
}

struct listing {
    struct browse browse;
    struct span cost; /* To the loop. The page asks less often when this is high. */
    struct buffer page;
};

static void list_some(struct node *node, void *listing)
{
    struct listing *l = listing;
    bool done = browse_step(&l->browse, &node->ledger.book);
    l->cost.ns += mono_since(os_now(), node->host.now).ns;
    if (!done)
        return;
    resp_put_int_field(&l->page, "cost_us", l->cost.ns / NS_PER_US);
    browse_put(&l->page, &l->browse, &node->ledger.book);
    resp_insert_map(&l->page, 0, RESP3);
}

bool answer_locks(struct answer *answer)
{
    struct listing l = {0};
    if (!read_name(answer, "contains", &l.browse.contains) ||
        !read_name(answer, "after", &l.browse.after))
        return true;
    const char *only =
        mhd.lookup_connection_value(answer->connection, MHD_GET_ARGUMENT_KIND, "only");
    l.browse.waited_only = only && strcmp(only, "waited") == 0;
    bool running = true;
    while (running && l.page.size == 0)
        running = bridge_run(answer->bridge, list_some, &l);
    browse_free(&l.browse);
    return put_json(answer, to_json(&l.page)) && running;
}

bool answer_waits(struct answer *answer)
{
    struct op op = {.kind = OP_WAITS, .version = RESP3};
    struct buffer reply = {0};
    if (!read_name(answer, "name", &op.name))
        return true;
    bool running = bridge_ask(answer->bridge, &op, &reply);
    json_t *waits = to_json(&reply);
    if (json_is_object(waits))
        return put_json(answer, waits);
    json_decref(waits);
    answer->status = MHD_HTTP_SERVICE_UNAVAILABLE;
    buffer_printf(&answer->body, "no coordinator answers\n");
    return running;
}
