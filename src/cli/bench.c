#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "client/report.h"
#include "load/load.h"
#include "os/clock.h"
#include "wire/limits.h"
#include "wire/resp.h"

static const char HELP[] =
    "Usage: baton bench [OPTIONS]\n"
    "\n"
    "Locks and unlocks as fast as the cluster answers, and reports the rate and the latency.\n"
    "It uses names of its own, but its load does slow a cluster that is in use.\n"
    "\n"
    "  -c, --clients N          connections (default 1)\n"
    "  -d, --duration DURATION  how long to measure (default 3s)\n"
    "  -P, --pipeline N         requests in flight on each connection (default 1)\n"
    "  -r, --rate N             start N cycles a second, and time each from when it was due\n"
    "      --one-name           all clients compete for one lock\n"
    "      --hold DURATION      keep each grant this long (default 0)\n"
    "      --fill N             take N locks, and leave them held until their TTL runs out\n"
    "      --ttl DURATION       of each grant (default 10s; with --fill, 60s)\n"
    "      --node NAME          send the load to this node (default: the coordinator)\n"
    "      --json               report as JSON\n" HELP_SERVERS "\n"
    "Exits 1 if two clients held a lock at once, a token did not increase, or a grant was lost;\n"
    "69 if the node could not be reached, or refused a request.\n"
    "\n"
    "Examples:\n"
    "  baton bench                                latency of one client\n"
    "  baton bench -c 64                          throughput\n"
    "  baton bench -c 16 --one-name --hold 1ms    a queue, checked for overlap\n"
    "  baton bench -c 4 -P 256 --fill 1000000     a million held locks\n";

enum { CLIENTS_MAX = 10000, PIPELINE_MAX = 1024, FILL_MAX = 100000000, RATE_MAX = 10000000 };
enum { WARM_UP_MAX_MS = 200 };

struct request {
    struct load_plan plan;
    const char *servers, *node;
    bool json, timed;
};

static void read_options(int argc, char **argv, struct request *r)
{
    enum { ONE_NAME = OPTION_OWN, HOLD, FILL, NODE };
    static const struct option OPTIONS[] = {
        {"clients", required_argument, NULL, 'c'},
        {"duration", required_argument, NULL, 'd'},
        {"pipeline", required_argument, NULL, 'P'},
        {"rate", required_argument, NULL, 'r'},
        {"one-name", no_argument, NULL, ONE_NAME},
        {"hold", required_argument, NULL, HOLD},
        {"fill", required_argument, NULL, FILL},
        {"ttl", required_argument, NULL, OPTION_TTL},
        {"node", required_argument, NULL, NODE},
        {"servers", required_argument, NULL, OPTION_SERVERS},
        {"json", no_argument, NULL, OPTION_JSON},
        {0},
    };
    for (int option; (option = cli_next_option(argc, argv, "c:d:P:r:", OPTIONS, HELP)) != -1;) {
        r->timed |= option == 'd' || option == 'r' || option == HOLD;
        if (option == 'c')
            r->plan.connections = (int)cli_int("--clients", optarg, 1, CLIENTS_MAX);
        else if (option == 'd')
            r->plan.duration = cli_span("--duration", optarg);
        else if (option == 'P')
            r->plan.depth = (int)cli_int("--pipeline", optarg, 1, PIPELINE_MAX);
        else if (option == 'r')
            r->plan.rate = (int)cli_int("--rate", optarg, 1, RATE_MAX);
        else if (option == ONE_NAME)
            r->plan.one_name = true;
        else if (option == HOLD)
            r->plan.hold = cli_span("--hold", optarg);
        else if (option == FILL)
            r->plan.locks = cli_int("--fill", optarg, 1, FILL_MAX);
        else if (option == OPTION_TTL)
            r->plan.ttl = remote_ttl(optarg);
        else if (option == NODE)
            r->node = optarg;
        else if (option == OPTION_SERVERS)
            r->servers = optarg;
        else
            r->json = true;
    }
    if (optind < argc)
        cli_usage_error("unexpected '%s'", text_show_string(argv[optind]).text);
}

static void complete_plan(struct load_plan *plan, bool timed)
{
    plan->mode = plan->locks ? LOAD_FILL : LOAD_CYCLES;
    if (plan->ttl.ns == 0)
        plan->ttl = span_ms(plan->locks ? TTL_MAX_MS : TTL_DEFAULT_MS);
    plan->warm_up.ns = MIN(plan->duration.ns / 10, span_ms(WARM_UP_MAX_MS).ns);

    if (plan->duration.ns < NS_PER_MS)
        cli_usage_error("--duration must be at least 1ms");
    if (plan->hold.ns > plan->ttl.ns / 2)
        cli_usage_error("--hold may be at most half of --ttl, since nothing is renewed");
    if (plan->one_name && plan->depth > 1)
        cli_usage_error("--one-name cannot be pipelined: a waiting LOCK would hold back the "
                        "UNLOCK that it waits for; use more --clients");
    if (plan->locks && (plan->one_name || timed))
        cli_usage_error("--fill does not go with --one-name, --hold, --rate or --duration");
}

/* Looks up `wanted`, or else the coordinator, in a STATUS report. */
static bool find_node(struct bytes status, const char *wanted, struct shown *name,
                      struct address *address, struct error *err)
{
    struct bytes target = wanted ? bytes_of(wanted) : report_text(status, "coordinator");
    struct bytes nodes = report_items(status, "nodes"), node;
    *name = text_show(target);
    while (resp_take_value(&nodes, &node) == RESP_OK) {
        if (!bytes_equal(report_text(node, "name"), target))
            continue;
        struct bytes found = report_text(node, "address");
        struct address_text text;
        snprintf(text.text, sizeof text.text, "%.*s", (int)found.size, found.data);
        return address_parse(text.text, DEFAULT_PORT, address, err);
    }
    if (wanted)
        return error_set(err, "the cluster has no node '%s'; 'baton status' lists them",
                         name->text);
    return error_set(err, "the cluster has no coordinator; see 'baton status'");
}

static int choose_node(struct request *r, struct shown *name, struct address *address)
{
    struct client *client = remote_open(r->servers);
    struct survey survey;
    struct error err;
    int status = 0;
    enum client_result result =
        client_survey(client, mono_add(os_now(), span_ms(FAILOVER_WAIT_MS)), &survey);
    if (result != CLIENT_OK)
        status = remote_fail(client, result);
    else if (!find_node(survey.reports[0], r->node, name, address, &err))
        status = cli_fail(r->node ? EXIT_USAGE : EXIT_UNAVAILABLE, "%s", err.text);
    if (status == 0 && client_credentials(client))
        r->plan.credentials = tls_credentials_share(client_credentials(client));
    client_free(client);
    return status;
}

static void print_text(const struct load_plan *plan, const struct load_result *result,
                       const char *node)
{
    const struct histogram *h = &result->latency;
    const char *unit = plan->mode == LOAD_FILL ? "locks" : "cycles";
    printf("node      %s (%s)\n", node, address_show(plan->servers).text);
    printf("clients   %d, pipeline %d, %s\n", plan->connections, plan->depth,
           plan->one_name ? "one name" : "own names");
    printf("rate      %.0f %s/s (%" PRId64 " in %s)\n",
           (double)result->grants * NS_PER_S / (double)result->elapsed.ns, unit, result->grants,
           text_show_span(result->elapsed).text);
    printf("latency   p50 %s, p99 %s, p99.9 %s, max %s\n",
           text_show_span(histogram_quantile(h, 0.5)).text,
           text_show_span(histogram_quantile(h, 0.99)).text,
           text_show_span(histogram_quantile(h, 0.999)).text, text_show_span(h->longest).text);
    printf("checks    %" PRId64 " overlaps, %" PRId64 " stale tokens, %" PRId64 " lost grants\n",
           result->overlaps, result->stale_tokens, result->lost);
}

int bench_main(int argc, char **argv)
{
    struct address address;
    struct request r = {.plan = {
                            .protocol = &LOAD_BATON,
                            .servers = &address,
                            .server_count = 1,
                            .connections = 1,
                            .depth = 1,
                            .duration = span_ms(3000),
                        }};
    read_options(argc, argv, &r);
    complete_plan(&r.plan, r.timed);
    struct shown node;
    int status = choose_node(&r, &node, &address);
    if (status != 0)
        return status;

    struct load_result result;
    struct error err;
    bool ran = load_run(&r.plan, &result, &err);
    tls_credentials_release(r.plan.credentials);
    if (!ran)
        return cli_fail(EXIT_UNAVAILABLE, "%s", err.text);
    if (r.json) {
        json_t *report = load_report(&r.plan, &result);
        json_object_set_new(report, "node", json_string(node.text));
        cli_print_json(report);
    } else {
        print_text(&r.plan, &result, node.text);
    }
    return load_promises_kept(&result) ? 0 : cli_fail(1, "a check failed");
}
