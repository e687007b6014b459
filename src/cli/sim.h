/* The subcommands of baton sim. */
#pragma once

int sim_search_main(int argc, char **argv);

/* A world's `narrate`. */
void sim_print_line(void *unused, const char *line);
