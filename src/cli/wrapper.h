/* What `lock` and `elect` share: a name, a command to run under it, and the options for that. */
#pragma once

#include "cli/guard/keeper.h"

enum { OPTION_MAX_RUN = OPTION_CONTEND_OWN, OPTION_ABORT_ON_DEADLOCK };

#define WRAPPER_LETTERS "+c:o"

/* clang-format off */
#define WRAPPER_OPTIONS                                   \
    {"command", required_argument, NULL, 'c'},            \
    {"close", no_argument, NULL, 'o'},                    \
    {"max-run", required_argument, NULL, OPTION_MAX_RUN}, \
    {"abort-on-deadlock", no_argument, NULL, OPTION_ABORT_ON_DEADLOCK}

#define HELP_WRAPPER                                                                             \
    "  -c, --command STRING     run STRING with the shell\n"                                     \
    "  -o, --close              release when the command ends, even if its descendants run on\n" \
    "      --max-run DURATION   stop the command if it runs for longer\n"                        \
    "      --abort-on-deadlock  stop the command if a wait inside it is refused as a deadlock\n"
/* clang-format on */

struct wrapper_syntax {
    const char *letters;
    const struct option *options;
    const char *help;
};

struct wrapper {
    struct contender contender;
    struct job job;
    char *shell_command[4];
};

/* Reads the arguments and opens the contender, or exits. contender_finish() is to follow. */
void wrapper_open(struct wrapper *w, int argc, char **argv, const struct wrapper_syntax *syntax);
