/* Runs the load engine against baton or a peer. locks_bench.py passes the plan as one JSON object,
 * and reads the report from standard output. */
#include <stdio.h>

#include "protocols.h"

enum { SERVERS_MAX = 9 };

static const struct load_protocol *const PROTOCOLS[] = {
    &LOAD_BATON, &LOAD_ETCD, &LOAD_ZOOKEEPER, &LOAD_REDIS, &LOAD_REDIS_WAIT,
};

static bool read_servers(json_t *list, struct load_plan *plan, struct error *err)
{
    static struct address servers[SERVERS_MAX];
    plan->servers = servers;
    plan->server_count = json_array_size(list);
    if (plan->server_count == 0 || plan->server_count > SERVERS_MAX)
        return error_set(err, "name 1 to %d servers", SERVERS_MAX);
    for (size_t i = 0; i < plan->server_count; i++) {
        const char *text = json_string_value(json_array_get(list, i));
        if (!address_parse(text ? text : "", DEFAULT_PORT, &servers[i], err))
            return false;
    }
    return true;
}

static bool read_key(const char *path, struct load_plan *plan, struct error *err)
{
    static struct tls_files files;
    if (tls_files_set(&files, TLS_KEY, path, err))
        plan->credentials = tls_credentials_of_client(&files, err);
    return plan->credentials != NULL;
}

static bool read_plan(const char *text, struct load_plan *plan, struct error *err)
{
    json_error_t fault;
    json_auto_t *json = json_loads(text, 0, &fault);
    json_t *servers;
    const char *protocol, *key = NULL;
    int one_name = false, owners = false;
    int warm_up_ms = 0, duration_ms = 1000, ttl_ms = 10000, locks = 0;
    *plan = (struct load_plan){.connections = 1, .depth = 1};
    if (!json ||
        json_unpack_ex(json, &fault, JSON_STRICT,
                       "{ss so s?i s?i s?b s?i s?i s?i s?i s?i s?i s?s s?b s?i s?i}", "protocol",
                       &protocol, "servers", &servers, "clients", &plan->connections, "pipeline",
                       &plan->depth, "one_name", &one_name, "warm_up_ms", &warm_up_ms,
                       "duration_ms", &duration_ms, "ttl_ms", &ttl_ms, "fill", &locks, "victim",
                       &plan->victim, "signal", &plan->signal, "key", &key, "owners", &owners,
                       "name_size", &plan->name_size, "rate", &plan->rate) != 0)
        return error_set(err, "the plan: %s", fault.text);

    plan->mode = plan->victim ? LOAD_FAILOVER : locks ? LOAD_FILL : LOAD_CYCLES;
    plan->one_name = one_name;
    plan->owners = owners;
    plan->warm_up = span_ms(warm_up_ms);
    plan->duration = span_ms(duration_ms);
    plan->ttl = span_ms(ttl_ms);
    plan->locks = locks;
    for (size_t i = 0; i < COUNT_OF(PROTOCOLS); i++)
        if (strcmp(protocol, PROTOCOLS[i]->name) == 0)
            plan->protocol = PROTOCOLS[i];
    if (!plan->protocol)
        return error_set(err, "there is no protocol '%s'", protocol);
    return read_servers(servers, plan, err) && (!key || read_key(key, plan, err));
}

int main(int argc, char **argv)
{
    static struct load_result result;
    struct load_plan plan;
    struct error err = {"usage: bench_load '{\"protocol\": NAME, \"servers\": [HOST:PORT], ...}'"};
    if (argc != 2 || !read_plan(argv[1], &plan, &err) || !load_run(&plan, &result, &err)) {
        fprintf(stderr, "%s\n", err.text);
        return 1;
    }
    json_auto_t *report = load_report(&plan, &result);
    json_dumpf(report, stdout, 0);
    putchar('\n');
    if (load_promises_kept(&result))
        return 0;
    fputs("a promise was broken: see overlaps, stale_tokens and lost\n", stderr);
    return 1;
}
