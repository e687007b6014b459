/* The parts of `baton time`. */
#pragma once

#include "cli/remote.h"

int time_sources_main(int argc, char **argv);
int time_query_main(int argc, char **argv);
int time_replay_main(int argc, char **argv);

/* Each node has its own clock and sources, so these commands ask one node: the first that answers.
 * The caller frees `client`, which knows that node alone, or the last one if none answers. */
struct time_answer {
    struct client *client;
    enum client_result result;
    struct reply reply;
};
struct time_answer time_ask_first(const char *servers, const struct bytes *words, size_t count);

/* A table of the reply to NOW SOURCES. */
void time_print_sources(struct bytes sources);
/* The time service's part of `baton status`. */
void time_print_status(struct bytes status);
