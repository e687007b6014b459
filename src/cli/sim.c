/* baton sim: the real node, in virtual time. */
#include "cli/sim.h"

#include <stdio.h>

#include "cli/cli.h"
#include "cli/commands.h"

static const struct subcommand COMMANDS[] = {
    {"search", sim_search_main, "look for a broken promise in runs with random faults"},
};

void sim_print_line(void *unused, const char *line)
{
    (void)unused;
    puts(line);
}

int sim_main(int argc, char **argv)
{
    return cli_dispatch(argc, argv, "Runs the real node in virtual time.", COMMANDS,
                        COUNT_OF(COMMANDS));
}
