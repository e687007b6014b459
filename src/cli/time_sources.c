/* baton time sources, and the time service's part of baton status. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/time.h"
#include "wire/resp.h"

static const char HELP[] =
    "Usage: baton time sources [OPTIONS]\n"
    "\n"
    "Shows where one node gets its time: the first listed that answers. A source is\n"
    "\n"
    "  used          part of the node's time\n"
    "  false         left out, since it disagrees with the majority\n"
    "  undecided     one of several among which there is no majority\n"
    "  refused       answering, but not in a way that can be trusted\n"
    "  unreachable   not answering\n"
    "  waiting       not yet heard from\n"
    "\n"
    "Its offset is its time minus the node's.\n"
    "\n"
    "      --json               print a list of objects\n" HELP_SERVERS "\n"
    "Example:\n"
    "  baton time sources --servers 10.0.0.2\n";

static struct shown show_text(struct bytes map, const char *key)
{
    return text_show(report_text(map, key));
}

static struct shown show_span(struct bytes map, const char *key, int64_t unit_ns)
{
    struct bytes value;
    if (!resp_find(map, key, &value))
        return (struct shown){"-"};
    return text_show_span((struct span){report_number(map, key) * unit_ns});
}

/* With its address, where that says more than its name. */
static struct shown show_source(struct bytes source)
{
    struct shown name = show_text(source, "source"), address = show_text(source, "address");
    size_t used = strlen(name.text);
    if (!memmem(name.text, used, address.text, strlen(address.text)))
        snprintf(name.text + used, sizeof name.text - used, " (%.64s)", address.text);
    return name;
}

static int widest(struct bytes items, int least, struct shown (*show)(struct bytes))
{
    for (struct bytes item; resp_take_value(&items, &item) == RESP_OK;)
        least = (int)strlen(show(item).text) > least ? (int)strlen(show(item).text) : least;
    return least;
}

void time_print_sources(struct bytes sources)
{
    struct resp_item list;
    if (resp_take(&sources, &list) != RESP_OK || list.number == 0) {
        puts("This node has no time sources, and follows no member yet.");
        return;
    }
    int width = widest(sources, (int)strlen("SOURCE"), show_source);
    printf("%-*s  STATE         OFFSET    ERROR  ROUND TRIP  STRATUM    POLL  AUTH\n", width,
           "SOURCE");
    for (struct bytes s, stratum; resp_take_value(&sources, &s) == RESP_OK;) {
        char level[24] = "-";
        if (resp_find(s, "stratum", &stratum))
            snprintf(level, sizeof level, "%" PRId64, report_number(s, "stratum"));
        printf("%-*s  %-11s %8s %8s  %10s  %7s %7s  %s\n", width, show_source(s).text,
               show_text(s, "state").text, show_span(s, "offset_ns", 1).text,
               show_span(s, "error_ns", 1).text, show_span(s, "round_trip_ns", 1).text, level,
               show_span(s, "poll_ms", NS_PER_MS).text,
               report_text(s, "authentication").size ? show_text(s, "authentication").text : "-");
        struct buffer reason = {0};
        text_escape(&reason, report_text(s, "reason"));
        if (reason.size > 0)
            printf("  %s\n", reason.data);
        buffer_free(&reason);
    }
}

static struct shown show_name(struct bytes node)
{
    return show_text(node, "name");
}

void time_print_status(struct bytes status)
{
    struct bytes time;
    if (!resp_find(status, "time", &time) || report_text(time, "state").size == 0)
        return;
    printf("\ntime         %s", show_text(time, "state").text);
    if (!bytes_is_word(report_text(time, "reference"), "none"))
        printf(" (%s time, within %s)",
               bytes_is_word(report_text(time, "reference"), "utc") ? "UTC" : "cluster",
               show_span(time, "error_ns", 1).text);
    if (bytes_is_word(report_text(time, "state"), "holdover"))
        printf(": nothing corrects the clock, so its bound is growing");
    struct bytes nodes = report_items(time, "nodes");
    if (nodes.size == 0) {
        putchar('\n');
        return;
    }
    int width = widest(nodes, (int)strlen("NAME"), show_name);
    printf("\nagreement    all clocks within %s\n\n%-*s  OFFSET    SYSTEM CLOCK\n",
           show_span(time, "agreement_ns", 1).text, width, "NAME");
    for (struct bytes node; resp_take_value(&nodes, &node) == RESP_OK;)
        printf("%-*s  %-8s  %s%s\n", width, show_name(node).text,
               show_span(node, "offset_ns", 1).text, show_span(node, "system_offset_ns", 1).text,
               bytes_is_word(report_text(node, "system_clock"), "faulty")
                   ? " (left out of the average)"
                   : "");
}

int time_sources_main(int argc, char **argv)
{
    static const struct option OPTIONS[] = {{"servers", required_argument, NULL, OPTION_SERVERS},
                                            {"json", no_argument, NULL, OPTION_JSON},
                                            {0}};
    const char *servers = NULL;
    bool json = false;
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        json |= option == OPTION_JSON;
        servers = option == OPTION_SERVERS ? optarg : servers;
    }
    if (optind < argc)
        cli_usage_error("'%s' is left over; name a node with --servers",
                        text_show_string(argv[optind]).text);

    struct bytes words[] = {bytes_of("NOW"), bytes_of("SOURCES")};
    struct time_answer a = time_ask_first(servers, words, COUNT_OF(words));
    int status = a.result == CLIENT_OK ? 0 : remote_fail(a.client, a.result);
    if (status == 0 && json)
        cli_print_json(remote_json(a.reply.value));
    else if (status == 0)
        time_print_sources(a.reply.value);
    client_free(a.client);
    return status;
}
