/* baton sim run. */
#include <inttypes.h>

#include "cli/sim.h"
#include "cli/sim_plot.h"
#include "os/lines.h"
#include "report/svg.h"
#include "sim/scenario/scenario.h"

static const char HELP[] =
    "Usage: baton sim run [OPTIONS] FILE\n\n"
    "Plays a scenario with real nodes in virtual time. Prints a transcript, and counts the "
    "messages.\nExits 1 if an expectation is not met or a promise breaks.\n\n"
    "      --mutex NAME         use this algorithm, whatever the file says\n"
    "      --election NAME      use this election\n"
    "      --plot FILE          draw the nodes' clocks as SVG, if the scenario is about time\n"
    "  -q, --quiet              leave out the transcript\n"
    "      --json               report as JSON, with no transcript\n" HELP_TRACE "\n"
    "A scenario:\n"
    "  nodes a b c\n"
    "  client alice on a\n"
    "  at 0s lock alice backup ttl 2s for 10s\n"
    "  at 1s crash c\n"
    "  at 5s expect coordinator b\n"
    "  at 5s expect holders backup alice\n\n"
    "Examples:\n"
    "  baton sim run examples/scenarios/bully.txt\n"
    "  baton sim run examples/scenarios/failover.txt --svg failover.svg\n"
    "  baton sim run examples/scenarios/berkeley.txt --plot clocks.svg\n";

struct arguments {
    const char *mutex, *election, *plot;
    bool quiet, json;
};

static bool read_scenario(struct scenario *s, const char *path, struct error *err)
{
    struct lines *lines = lines_open(path, err);
    if (!lines)
        return false;
    enum read_result result;
    for (struct bytes line; (result = lines_next(lines, &line, err)) == READ_OK;) {
        if (!scenario_read_line(s, line, lines_number(lines), err)) {
            error_wrap(err, "%s:%ld", lines_name(lines), lines_number(lines));
            break;
        }
    }
    bool whole = result == READ_END &&
                 (s->step_count > 0 ||
                  error_set(err, "%s: expected a line such as 'at 1s crash a', but nothing happens",
                            lines_name(lines))) &&
                 (s->node_count > 0 ||
                  error_set(err, "%s: expected a line such as 'nodes a b c'", lines_name(lines)));
    lines_close(lines);
    return whole;
}

static void print_json(const struct world *w, const struct play_outcome *outcome)
{
    json_t *messages = json_object();
    for (int kind = 0; kind < MSG_KINDS; kind++)
        if (outcome->messages[kind] > 0)
            json_object_set_new(messages, message_kind_name(kind),
                                json_integer((json_int_t)outcome->messages[kind]));
    cli_print_json(json_pack("{sb so sI sf so}", "passed", !w->failed, "failure",
                             w->failed ? json_string(w->failure.text) : json_null(),
                             "expectations_met", (json_int_t)outcome->expectations,
                             "simulated_seconds", seconds_of(w->now), "messages", messages));
}

static void print_text(const struct world *w, const struct play_outcome *outcome)
{
    printf("%sMessages in %s:\n", w->narrate ? "\n" : "",
           text_show_span((struct span){w->now.ns}).text);
    for (int kind = 0; kind < MSG_KINDS; kind++)
        if (outcome->messages[kind] > 0)
            printf("%8" PRIu64 "  %s\n", outcome->messages[kind], message_kind_name(kind));
    if (!w->failed)
        printf("No promise broke, and %zu expectation%s met.\n", outcome->expectations,
               outcome->expectations == 1 ? " was" : "s were");
    fflush(stdout);
}

static int save_plot(const struct clock_plot *plot, const char *path)
{
    struct buffer svg = {0};
    struct error err;
    int status = 0;
    if (!clock_plot_draw(plot, &svg))
        status = cli_fail(EXIT_BAD_DATA, "--plot: there are no clocks to draw; add a line such as "
                                         "'at 0s synchronise', and a later one");
    else if (!svg_save(&svg, path, &err))
        status = cli_fail(EXIT_IO, "%s", err.text);
    buffer_free(&svg);
    return status;
}

static int play(const struct scenario *s, const char *path, const struct arguments *a,
                struct spectator *spectator)
{
    struct world *w = world_create((uint64_t)s->seed);
    spectator_begin(spectator, w, !a->quiet && !a->json);
    struct mono_time end = {s->steps[s->step_count - 1].at.ns};
    struct clock_plot *plot = a->plot ? clock_plot_add(w, end) : NULL;
    struct play_outcome outcome =
        scenario_play(s, w, &spectator->trace.names, spectator_on_event, spectator);
    (a->json ? print_json : print_text)(w, &outcome);
    if (outcome.failed_line)
        cli_say("%s:%ld: %s", text_show_string(path).text, outcome.failed_line, w->failure.text);
    else if (w->failed)
        cli_say("%s: %s", text_show_string(path).text, w->failure.text);
    bool failed = w->failed;
    int plot_status = plot ? save_plot(plot, a->plot) : 0;
    world_destroy(w);
    int status = spectator_end(spectator);
    return failed ? 1 : plot_status ? plot_status : status;
}

int sim_run_main(int argc, char **argv)
{
    static const struct option OPTIONS[] = {
        {"mutex", required_argument, NULL, 'm'},
        {"election", required_argument, NULL, 'e'},
        {"plot", required_argument, NULL, 'p'},
        {"quiet", no_argument, NULL, 'q'},
        {"json", no_argument, NULL, 'J'},
        TRACE_OPTIONS,
        {0},
    };
    struct arguments a = {0};
    struct spectator spectator = {0};
    for (int option; (option = cli_next_option(argc, argv, "q", OPTIONS, HELP)) != -1;) {
        a.quiet |= option == 'q';
        a.plot = option == 'p' ? optarg : a.plot;
        a.json |= option == 'J';
        a.mutex = option == 'm' ? sim_mutex_named(optarg) : a.mutex;
        a.election = option == 'e' ? sim_election_named(optarg) : a.election;
        trace_options_take(&spectator.options, option, optarg);
    }
    if (argc - optind != 1)
        cli_usage_error("name one scenario, or - for standard input");

    struct scenario s;
    struct error err;
    scenario_init(&s);
    bool valid = read_scenario(&s, argv[optind], &err);
    settings_choose(&s.settings, a.mutex, a.election);
    int status =
        valid ? play(&s, argv[optind], &a, &spectator) : cli_fail(EXIT_BAD_DATA, "%s", err.text);
    scenario_free(&s);
    return status;
}
