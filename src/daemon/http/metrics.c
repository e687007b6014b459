/* /metrics, in Prometheus's text format. Every label's value comes from a fixed list, so the number
 * of series is the same whatever clients name. */
#include <inttypes.h>

#include "daemon/http/answer.h"
#include "node/status.h"

/* What STATUS does not tell. */
struct counts {
    struct request_counts requests[METERED_KINDS];
    uint64_t grants, expiries, deadlocks, views;
    size_t clients_max;
    bool disk_problem;
};

static void read_counts(struct node *node, void *counts)
{
    struct counts *c = counts;
    memcpy(c->requests, node->meter.requests, sizeof c->requests);
    c->grants = node->arbiter.waiting.grant_count;
    c->expiries = node->arbiter.expiry_count;
    c->deadlocks = node->arbiter.deadlocks.count;
    c->views = node->meter.view_count;
    c->clients_max = node->clients_max;
    c->disk_problem = node->store.problem.text[0] != '\0';
}

static void put_head(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_gauge(struct buffer *out, const char *name, double value, const char *help)
{
    put_head(out, name, "gauge", help);
    buffer_printf(out, "%s %.15g\n", name, value);
}

static void put_counter(struct buffer *out, const char *name, double value, const char *help)
{
    put_head(out, name, "counter", help);
    buffer_printf(out, "%s %.15g\n", name, value);
}

static double number_of(const json_t *map, const char *key)
{
    return json_number_value(json_object_get(map, key));
}

static double length_of(const json_t *map, const char *key)
{
    return (double)json_array_size(json_object_get(map, key));
}

static const char *text_of(const json_t *map, const char *key)
{
    const char *text = json_string_value(json_object_get(map, key));
    return text ? text : "";
}

static bool says(const json_t *map, const char *key, const char *word)
{
    return strcmp(text_of(map, key), word) == 0;
}

/* How many maps of the list have `word` at `key`. */
static int count_of(const json_t *list, const char *key, const char *word)
{
    int count = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        count += says(json_array_get(list, i), key, word);
    return count;
}

static void put_cluster(struct buffer *out, const json_t *status, const struct counts *c)
{
    put_head(out, "baton_info", "gauge", "The version and the algorithms. Always 1.");
    buffer_printf(out, "baton_info{version=\"%s\",mutex=\"%s\",election=\"%s\"} 1\n",
                  text_of(status, "version"), text_of(status, "mutex"),
                  text_of(status, "election"));
    put_head(out, "baton_state", "gauge", "1 for the state that this node is in.");
    for (enum node_state state = STATE_ACTIVE; state <= STATE_NO_MAJORITY; state++)
        buffer_printf(out, "baton_state{state=\"%s\"} %d\n", status_state_name(state),
                      says(status, "state", status_state_name(state)));
    put_gauge(out, "baton_coordinator", says(status, "coordinator", text_of(status, "node")),
              "1 if this node coordinates.");
    put_gauge(out, "baton_epoch", number_of(status, "epoch"), "The number of the latest view.");
    put_counter(out, "baton_view_changes_total", (double)c->views,
                "Views that this node has entered or been dropped by.");
    put_gauge(out, "baton_nodes", length_of(status, "nodes"), "Nodes of the cluster.");
    put_gauge(out, "baton_members", length_of(status, "members"), "Nodes in the latest view.");
    put_gauge(out, "baton_links_down", count_of(json_object_get(status, "nodes"), "link", "down"),
              "Nodes that this one cannot reach.");
    put_gauge(out, "baton_safe_to_stop", number_of(status, "safe_to_stop"),
              "1 if every node is an active member.");
    put_gauge(out, "baton_problems", length_of(status, "problems"),
              "Problems that baton status lists.");
    put_gauge(out, "baton_disk_problem", c->disk_problem, "1 while saving is slow or fails.");
    put_gauge(out, "baton_quarantine_seconds", number_of(status, "quarantine_ms") / 1e3,
              "Time left in which no lock is granted.");
}

static void put_locks(struct buffer *out, const json_t *status, const struct counts *c)
{
    put_gauge(out, "baton_locks", number_of(status, "locks"), "Grants in the cluster.");
    put_gauge(out, "baton_waiters", number_of(status, "waiters"),
              "Queued requests in the cluster.");
    put_gauge(out, "baton_clients", number_of(status, "clients"),
              "Connections of this node's clients.");
    put_gauge(out, "baton_clients_limit", (double)c->clients_max, "How many it takes.");
    put_counter(out, "baton_grants_total", (double)c->grants, "Grants made while coordinating.");
    put_counter(out, "baton_leases_expired_total", (double)c->expiries,
                "Leases that ran out unreleased, while coordinating.");
    put_counter(out, "baton_deadlocks_total", (double)c->deadlocks,
                "Deadlocks broken while coordinating.");
}

#define DURATION "baton_request_duration_seconds"

static void put_histogram(struct buffer *out, const char *command, const struct request_counts *r)
{
    uint64_t count = 0;
    for (size_t i = 0; i < METER_BOUNDS; i++) {
        count += r->buckets[i];
        buffer_printf(out, DURATION "_bucket{command=\"%s\",le=\"%g\"} %" PRIu64 "\n", command,
                      (double)METER_BOUNDS_US[i] / 1e6, count);
    }
    count += r->buckets[METER_BOUNDS];
    buffer_printf(out, DURATION "_bucket{command=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", command,
                  count);
    buffer_printf(out, DURATION "_sum{command=\"%s\"} %.15g\n", command, r->total_ns / 1e9);
    buffer_printf(out, DURATION "_count{command=\"%s\"} %" PRIu64 "\n", command, count);
}

static void put_requests(struct buffer *out, const struct counts *c)
{
    put_head(out, "baton_requests_total", "counter", "Answers to this node's clients.");
    for (size_t kind = 0; kind < METERED_KINDS; kind++)
        for (size_t result = 0; result < RESULT_KINDS; result++)
            buffer_printf(out, "baton_requests_total{command=\"%s\",result=\"%s\"} %" PRIu64 "\n",
                          METERED_NAMES[kind], RESULT_NAMES[result],
                          c->requests[kind].results[result]);
    put_head(out, DURATION, "histogram", "From reading a client's request to having its answer.");
    for (size_t kind = 0; kind < METERED_KINDS; kind++)
        put_histogram(out, METERED_NAMES[kind], &c->requests[kind]);
}

/* A figure that is not known is left out: 0 would read as perfect. */
static void put_seconds(struct buffer *out, const char *name, const json_t *time, const char *key,
                        const char *help)
{
    if (json_object_get(time, key))
        put_gauge(out, name, number_of(time, key) / 1e9, help);
}

static void put_time(struct buffer *out, const json_t *status)
{
    static const char *const STATES[] = {"waiting", "synchronised", "following", "holdover"};
    static const char *const SOURCES[] = {"used",    "false",     "unreachable",
                                          "refused", "undecided", "waiting"};
    static const char *const PACKETS[] = {"ntp_answered", "ntp_malformed", "ntp_unauthentic",
                                          "ntp_limited"};
    const json_t *time = json_object_get(status, "time");
    put_head(out, "baton_time_state", "gauge", "1 for the state that this node's clock is in.");
    for (size_t i = 0; i < COUNT_OF(STATES); i++)
        buffer_printf(out, "baton_time_state{state=\"%s\"} %d\n", STATES[i],
                      says(time, "state", STATES[i]));
    put_seconds(out, "baton_time_error_seconds", time, "error_ns",
                "The bound on this node's time.");
    put_seconds(out, "baton_time_agreement_seconds", time, "agreement_ns",
                "The bound on how far any two members differ.");
    put_seconds(out, "baton_time_system_offset_seconds", time, "system_offset_ns",
                "The system clock minus this node's time.");
    put_head(out, "baton_time_sources", "gauge", "Time sources in each state.");
    for (size_t i = 0; i < COUNT_OF(SOURCES); i++)
        buffer_printf(out, "baton_time_sources{state=\"%s\"} %d\n", SOURCES[i],
                      count_of(json_object_get(status, "sources"), "state", SOURCES[i]));
    if (!json_object_get(time, PACKETS[0]))
        return;
    put_head(out, "baton_ntp_packets_total", "counter", "Requests to this node's NTP server.");
    for (size_t i = 0; i < COUNT_OF(PACKETS); i++)
        buffer_printf(out, "baton_ntp_packets_total{result=\"%s\"} %.0f\n",
                      PACKETS[i] + strlen("ntp_"), number_of(time, PACKETS[i]));
}

static void put_process(struct buffer *out, const json_t *status)
{
    size_t resident = 0;
    struct timespec cpu;
    uv_resident_set_memory(&resident);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    put_gauge(out, "baton_uptime_seconds", number_of(status, "uptime_ms") / 1e3,
              "Time since this node started.");
    put_gauge(out, "process_resident_memory_bytes", (double)resident, "Memory in use.");
    put_counter(out, "process_cpu_seconds_total", (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9,
                "Processor time used.");
}

bool answer_metrics(struct answer *answer)
{
    struct counts counts;
    json_t *status = answer_take_status(answer, read_counts, &counts);
    if (!status)
        return false;
    put_cluster(&answer->body, status, &counts);
    put_locks(&answer->body, status, &counts);
    put_requests(&answer->body, &counts);
    put_time(&answer->body, status);
    put_process(&answer->body, status);
    if (answer->certificate_expiry)
        put_gauge(&answer->body, "baton_certificate_expiry_timestamp_seconds",
                  (double)answer->certificate_expiry, "When this node's certificate runs out.");
    json_decref(status);
    return true;
}
