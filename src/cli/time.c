/* baton time: the time, and how wrong it may be. */
#include "cli/time.h"

#include "cli/cli.h"
#include "cli/commands.h"

static const struct subcommand COMMANDS[] = {
    {"replay", time_replay_main, "run the estimator over a log of measurements"},
};

int time_main(int argc, char **argv)
{
    return cli_dispatch(argc, argv, "The time, and how wrong it may be.", COMMANDS,
                        COUNT_OF(COMMANDS));
}
