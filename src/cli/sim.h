/* The subcommands of baton sim. */
#pragma once

#include "cli/trace_options.h"
#include "sim/world.h"

int sim_run_main(int argc, char **argv);
int sim_search_main(int argc, char **argv);
int sim_compare_main(int argc, char **argv);

/* These give an algorithm's own spelling, or exit with a usage error. */
const char *sim_mutex_named(const char *name);
const char *sim_election_named(const char *name);

/* Follows one run: prints its transcript, and keeps its trace if a file is to be made of it. */
struct spectator {
    struct trace_options options;
    bool mute; /* The transcript leaves out the messages. */
    struct world *world;
    struct trace trace;
    struct error overflow; /* Empty while the trace has room. */
};

/* Then give the world's tracer `trace.names` and spectator_on_event(). */
void spectator_begin(struct spectator *s, struct world *w, bool transcript);
void spectator_on_event(void *spectator, const struct trace_event *e);
/* Call after the world is destroyed. Returns an exit status. */
int spectator_end(struct spectator *s);
