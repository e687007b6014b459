#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "cli/time.h"
#include "client/report.h"
#include "os/clock.h"
#include "wire/resp.h"

enum { OPTION_WAIT = OPTION_OWN, OPTION_TIMEOUT };
enum { ANSWER_MS = 3000, POLL_MS = 50 };

static const char HELP[] =
    "Usage: baton status [OPTIONS]\n"
    "\n"
    "Shows the cluster as one node sees it: the first listed of those with the newest view.\n"
    "\n"
    "      --wait               first wait until every node is an active member, so that one may\n"
    "                           safely be stopped\n"
    "      --timeout DURATION   like --wait, but give up after this\n"
    "      --json               print the report as JSON\n" HELP_SERVERS "\n"
    "Exit status: 0 the state is active; 64 wrong usage; 69 any other state, no answer, or the\n"
    "wait timed out.\n"
    "\n"
    "Examples:\n"
    "  baton status --servers 10.0.0.1,10.0.0.2,10.0.0.3\n"
    "  systemctl restart baton && baton status --wait --timeout 1m    # then the next node\n";

static const struct option OPTIONS[] = {
    {"wait", no_argument, NULL, OPTION_WAIT},
    {"timeout", required_argument, NULL, OPTION_TIMEOUT},
    {"servers", required_argument, NULL, OPTION_SERVERS},
    {"json", no_argument, NULL, OPTION_JSON},
    {0},
};

static enum client_result survey_until(struct client *c, struct mono_time give_up,
                                       struct survey *survey)
{
    for (;;) {
        enum client_result result =
            client_survey(c, mono_add(os_now(), span_ms(ANSWER_MS)), survey);
        bool may_pass =
            result == CLIENT_OK ? !survey_is_safe(survey) : result == CLIENT_UNAVAILABLE;
        if (!may_pass || !mono_before(os_now(), give_up))
            return result;
        nanosleep(&(struct timespec){.tv_nsec = POLL_MS * NS_PER_MS}, NULL);
    }
}

static struct shown field(struct bytes map, const char *key)
{
    struct bytes text = report_text(map, key);
    return text_show(text.size ? text : bytes_of("none"));
}

static int column_width(struct bytes nodes, const char *key)
{
    size_t width = strlen(key);
    for (struct bytes node; resp_take_value(&nodes, &node) == RESP_OK;) {
        size_t size = strlen(field(node, key).text);
        width = size > width ? size : width;
    }
    return (int)width;
}

static void print_nodes(struct bytes report)
{
    struct bytes nodes = report_items(report, "nodes");
    int name_width = column_width(nodes, "name"), address_width = column_width(nodes, "address");
    printf("\n%-*s  %-*s  WEIGHT  ROLE         LINK\n", name_width, "NAME", address_width,
           "ADDRESS");
    for (struct bytes node; resp_take_value(&nodes, &node) == RESP_OK;)
        printf("%-*s  %-*s  %6" PRId64 "  %-11s  %s\n", name_width, field(node, "name").text,
               address_width, field(node, "address").text, report_number(node, "weight"),
               field(node, "role").text, field(node, "link").text);
}

static void print_problems(struct bytes report)
{
    struct resp_item problem;
    struct bytes rest = report_items(report, "problems");
    for (const char *gap = "\n"; resp_take(&rest, &problem) == RESP_OK; gap = "") {
        struct buffer text = {0};
        text_escape(&text, problem.text);
        printf("%sproblem: %s\n", gap, text.data);
        buffer_free(&text);
    }
}

static void print_report(struct bytes report)
{
    int64_t quarantine_ms = report_number(report, "quarantine_ms");
    printf("state        %s", field(report, "state").text);
    if (quarantine_ms > 0)
        printf(" (no grants for another %s)", text_show_span(span_ms(quarantine_ms)).text);
    printf("\ncoordinator  %s (epoch %" PRId64 ")\n", field(report, "coordinator").text,
           report_number(report, "epoch"));
    printf("locks        %" PRId64 "\n", report_number(report, "locks"));
    printf("algorithms   %s, %s\n", field(report, "mutex").text, field(report, "election").text);
    printf("cluster      %s\n", field(report, "cluster").text);
    printf("seen from    %s (version %s)\n", field(report, "node").text,
           field(report, "version").text);
    print_nodes(report);
    time_print_status(report);
    print_problems(report);
}

static int show(const struct survey *survey, bool json, bool waited)
{
    if (json)
        cli_print_json(remote_json(survey->reports[0]));
    else
        print_report(survey->reports[0]);
    if (waited && !survey_is_safe(survey))
        return cli_fail(EXIT_UNAVAILABLE, "timed out: %s",
                        report_number(survey->reports[0], "quarantine_ms") > 0
                            ? "the quarantine has not ended"
                            : "not every node is an active member that can vote");
    return report_is_active(survey->reports[0]) ? 0 : EXIT_UNAVAILABLE;
}

int status_main(int argc, char **argv)
{
    const char *servers = NULL;
    struct span timeout = SPAN_FOREVER;
    bool json = false, wait = false;
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        json |= option == OPTION_JSON;
        wait |= option == OPTION_WAIT || option == OPTION_TIMEOUT;
        if (option == OPTION_TIMEOUT)
            timeout = cli_span("--timeout", optarg);
        if (option == OPTION_SERVERS)
            servers = optarg;
    }
    if (optind < argc)
        cli_usage_error("'%s' is left over; name nodes with --servers, and limit a wait with "
                        "--timeout",
                        text_show_string(argv[optind]).text);

    struct client *c = remote_open(servers);
    struct survey survey;
    enum client_result result =
        survey_until(c, wait ? mono_add(os_now(), timeout) : os_now(), &survey);
    int status = result == CLIENT_OK ? show(&survey, json, wait) : remote_fail(c, result);
    client_free(c);
    return status;
}
