/* baton trace: what the nodes did, in causal order. */
#include "cli/trace.h"

#include <inttypes.h>

#include "base/vector_clock.h"
#include "cli/commands.h"
#include "cli/remote.h"

static const char SHOW_HELP[] =
    "Usage: baton trace show [OPTIONS] FILE...\n\n"
    "Merges saved traces, or parts of one, in causal order, and lists or draws the events.\n"
    "Each line is: time, event, Lamport time, vector time, and what happened.\n\n" HELP_TRACE
    "      --json               list the events as JSON, one a line\n\n"
    "Examples:\n"
    "  baton trace show failover.trace --kind election,ok,coordinator\n"
    "  baton trace show run.trace --lock backup --svg backup.svg\n";

static const char ORDER_HELP[] =
    "Usage: baton trace order [--json] FILE EVENT EVENT\n\n"
    "Tells whether one event happened before the other, or the two are concurrent: neither can\n"
    "have had any effect on the other. An event is NODE:NUMBER, as 'baton trace show' lists it.\n\n"
    "Example:\n"
    "  baton trace order run.trace a:12 c:40\n";

static json_t *event_json(const struct trace *t, const struct trace_event *e)
{
    json_t *vector = json_object();
    for (int node = 0; node < t->names.count; node++)
        if (e->vector[node] > 0)
            json_object_set_new(vector, t->names.of[node],
                                json_integer((json_int_t)e->vector[node]));
    json_t *o =
        json_pack("{sI ss sI sI so ss}", "at_ns", (json_int_t)e->at_ns, "node",
                  t->names.of[e->node], "number", (json_int_t)event_count(e), "lamport",
                  (json_int_t)e->lamport, "vector", vector, "event", event_kind_name(e->kind));
    bool says = e->kind == EVENT_NOTE || e->kind == EVENT_FAULT;
    const char *number = e->kind == EVENT_RECEIVE                             ? "sent_as"
                         : e->kind == EVENT_VIEW                              ? "epoch"
                         : e->kind == EVENT_GRANT || e->kind == EVENT_RELEASE ? "token"
                                                                              : NULL;
    if (event_is_message(e) || e->kind == EVENT_VIEW)
        json_object_set_new(o, e->kind == EVENT_VIEW ? "coordinator" : "peer",
                            json_string(t->names.of[e->peer]));
    if (event_is_message(e) || e->kind == EVENT_ASK || e->kind == EVENT_ANSWER)
        json_object_set_new(o, "kind", json_string(e->word));
    if (number)
        json_object_set_new(o, number, json_integer((json_int_t)e->number));
    if (e->kind == EVENT_GRANT)
        json_object_set_new(o, "valid_ms", json_integer((json_int_t)e->valid_ms));
    if (e->text.size > 0)
        json_object_set_new(o, says ? "text" : "lock", remote_json_text(e->text));
    return o;
}

static void print_event(const struct trace *t, const struct trace_event *e)
{
    struct buffer line = {0};
    trace_put_event(&line, &t->names, e);
    puts(line.data);
    buffer_free(&line);
}

int trace_present(const struct trace_options *o, struct trace *t, bool json)
{
    int status = trace_options_finish(o, t);
    if (status != 0 || (trace_options_save(o) && !json))
        return status;
    if (!json) /* So that the list is a trace too. */
        printf(TRACE_HEADER " %d\n", TRACE_FORMAT);
    for (size_t i = 0; i < t->count; i++) {
        if (!trace_filter_shows(&o->filter, t->entries[i]))
            continue;
        if (json)
            cli_print_json(event_json(t, &t->entries[i]->event));
        else
            print_event(t, &t->entries[i]->event);
    }
    return 0;
}

static int show_main(int argc, char **argv)
{
    static const struct option OPTIONS[] = {
        TRACE_OPTIONS, {"json", no_argument, NULL, OPTION_JSON}, {0}};
    struct trace_options o = {0};
    bool json = false;
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, SHOW_HELP)) != -1;) {
        json |= option == OPTION_JSON;
        trace_options_take(&o, option, optarg);
    }
    if (optind == argc)
        cli_usage_error("name a trace, or - for standard input");
    struct trace t = {0};
    struct error err;
    while (optind < argc && trace_read(&t, argv[optind], &err))
        optind++;
    int status =
        optind < argc ? cli_fail(EXIT_BAD_DATA, "%s", err.text) : trace_present(&o, &t, json);
    trace_free(&t);
    return status;
}

static const struct trace_event *find_event(const struct trace *t, const char *id,
                                            struct error *err)
{
    struct trace_names names = t->names;
    int node;
    uint64_t count;
    if (!trace_take_id(bytes_of(id), &names, &node, &count, err))
        return NULL;
    const struct entry *entry = trace_find(t, node, count);
    if (!entry)
        error_set(err, "the trace has no event %s", text_show_string(id).text);
    return entry ? &entry->event : NULL;
}

static int tell_order(const struct trace *t, char **ids, bool json)
{
    static const struct {
        const char *word, *phrase;
    } ORDERS[] = {
        [CAUSAL_SAME] = {"same", "is the same event as"},
        [CAUSAL_BEFORE] = {"before", "happened before"},
        [CAUSAL_AFTER] = {"after", "happened after"},
        [CAUSAL_CONCURRENT] = {"concurrent", "is concurrent with"},
    };
    struct error err;
    const struct trace_event *a = find_event(t, ids[0], &err);
    const struct trace_event *b = a ? find_event(t, ids[1], &err) : NULL;
    if (!b)
        return cli_fail(EXIT_USAGE, "%s", err.text);
    enum causal_order order = vector_compare(a->vector, b->vector, TRACE_NODES_MAX);
    if (json) {
        cli_print_json(json_pack("{ss so so}", "order", ORDERS[order].word, "first",
                                 event_json(t, a), "second", event_json(t, b)));
        return 0;
    }
    printf("%s %s %s\n", ids[0], ORDERS[order].phrase, ids[1]);
    print_event(t, a);
    print_event(t, b);
    return 0;
}

static int order_main(int argc, char **argv)
{
    static const struct option OPTIONS[] = {{"json", no_argument, NULL, OPTION_JSON}, {0}};
    bool json = false;
    while (cli_next_option(argc, argv, "", OPTIONS, ORDER_HELP) != -1)
        json = true;
    if (argc - optind != 3)
        cli_usage_error("name a trace and two of its events");
    struct trace t = {0};
    struct error err;
    int status = trace_read(&t, argv[optind], &err) && trace_merge(&t, &err)
                     ? tell_order(&t, argv + optind + 1, json)
                     : cli_fail(EXIT_BAD_DATA, "%s", err.text);
    trace_free(&t);
    return status;
}

static const struct subcommand COMMANDS[] = {
    {"record", trace_record_main, "record the events of a live cluster (the default)"},
    {"show", show_main, "merge saved traces, and list or draw their events"},
    {"order", order_main, "tell whether one event happened before another"},
};

int trace_main(int argc, char **argv)
{
    bool asks_help = argc > 1 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0);
    if (argc == 1 || (argv[1][0] == '-' && !asks_help))
        return trace_record_main(argc, argv);
    return cli_dispatch(argc, argv, "What the nodes did, in causal order.", COMMANDS,
                        COUNT_OF(COMMANDS));
}
