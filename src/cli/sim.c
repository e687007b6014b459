/* baton sim: the real node, in virtual time. */
#include "cli/sim.h"

#include "cli/commands.h"
#include "sim/machine.h"

static const struct subcommand COMMANDS[] = {
    {"run", sim_run_main, "play a scenario from a text file"},
    {"search", sim_search_main, "look for a broken promise in runs with random faults"},
    {"compare", sim_compare_main, "measure the mutex algorithms and the elections side by side"},
};

int sim_main(int argc, char **argv)
{
    return cli_dispatch(argc, argv, "Runs the real node in virtual time.", COMMANDS,
                        COUNT_OF(COMMANDS));
}

const char *sim_mutex_named(const char *name)
{
    const struct mutex_algorithm *algorithm = mutex_find(name);
    if (!algorithm)
        cli_usage_error("--mutex: '%s' is not " SIM_MUTEXES, text_show_string(name).text);
    return algorithm->name;
}

const char *sim_election_named(const char *name)
{
    const struct election_algorithm *algorithm = election_find(name);
    if (!algorithm)
        cli_usage_error("--election: '%s' is not " SIM_ELECTIONS, text_show_string(name).text);
    return algorithm->name;
}

static void print_line(void *spectator, const char *line)
{
    const struct spectator *s = spectator;
    if (trace_filter_spans(&s->options.filter, s->world->now.ns))
        puts(line);
}

void spectator_begin(struct spectator *s, struct world *w, bool transcript)
{
    s->world = w;
    w->narrate = transcript ? print_line : NULL;
    w->narrate_context = s;
}

void spectator_on_event(void *spectator, const struct trace_event *e)
{
    struct spectator *s = spectator;
    const struct trace_names *names = &s->trace.names;
    if (trace_options_save(&s->options))
        trace_add(&s->trace, e, &s->overflow);
    if (s->mute || !s->world->narrate || (e->kind != EVENT_SEND && e->kind != EVENT_DROP) ||
        !trace_filter_shows(&s->options.filter, &(struct entry){*e, .time = {e->at_ns, 0}}))
        return;
    world_narrate(s->world, &machine_named(s->world, names->of[e->node])->site, "  %s%s%s -> %s%s",
                  e->word, e->text.size ? " " : "", text_show(e->text).text, names->of[e->peer],
                  e->kind == EVENT_DROP ? " (no link)" : "");
}

int spectator_end(struct spectator *s)
{
    if (s->overflow.text[0])
        cli_say("the trace is cut short: %s", s->overflow.text);
    int status = trace_options_finish(&s->options, &s->trace);
    trace_free(&s->trace);
    return status;
}
