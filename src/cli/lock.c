#include <stdlib.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/guard/descendants.h"
#include "cli/guard/keeper.h"

enum { OPTION_MAX_RUN = OPTION_CONTEND_OWN };

static const char HELP[] =
    "Usage: baton lock [OPTIONS] NAME [--] COMMAND [ARGUMENT...]\n"
    "       baton lock [OPTIONS] NAME -c STRING\n"
    "\n"
    "Runs a command while holding a lock, as flock(1) does, but across machines. The lock is\n"
    "renewed for as long as the command runs. If it is lost, the command and everything that it\n"
    "started are stopped before anyone else gets it. The command finds BATON_LOCK, BATON_TOKEN\n"
    "(the fencing token) and BATON_OWNER in its environment.\n"
    "\n"
    "  -c, --command STRING     run STRING with the shell\n"
    "  -o, --close              release when the command ends, even if its descendants run on\n"
    "      --max-run DURATION   stop the command if it runs for longer\n" HELP_CONTEND "\n"
    "Exit status: the command's, or 128 + its signal; 1 taken; 64 wrong usage; 69 no cluster or\n"
    "no majority; 75 the lock was lost; 124 --max-run; 126, 127 the command cannot be run.\n"
    "\n"
    "Examples:\n"
    "  baton lock backup -- ./backup.sh\n"
    "  baton lock -w 30s migrate -c './migrate --fence $BATON_TOKEN'\n"
    "  baton lock -n --at-least 30s report ./report.sh    # in every host's crontab; runs once\n";

static const struct option OPTIONS[] = {
    CONTEND_OPTIONS,
    {"command", required_argument, NULL, 'c'},
    {"close", no_argument, NULL, 'o'},
    {"max-run", required_argument, NULL, OPTION_MAX_RUN},
    {0},
};

struct arguments {
    struct contender contender;
    struct job job;
    char *shell_command[4];
};

static void use_shell(struct arguments *a, char *script)
{
    char *shell = getenv("SHELL");
    a->shell_command[0] = shell && *shell ? shell : "/bin/sh";
    a->shell_command[1] = "-c";
    a->shell_command[2] = script;
    a->job.argv = a->shell_command;
}

/* Stops at an operand, or after "--". Returns whether more options may follow. */
static bool read_options(int argc, char **argv, struct arguments *a)
{
    for (;;) {
        int before = optind;
        int option = cli_next_option(argc, argv, "+c:o" CONTEND_LETTERS, OPTIONS, HELP);
        if (option == -1)
            return optind == before;
        if (option == 'c') {
            use_shell(a, optarg);
        } else if (option == 'o') {
            a->job.let_go = true;
        } else if (option == OPTION_MAX_RUN) {
            a->job.max_run = cli_span("--max-run", optarg);
            if (a->job.max_run.ns == 0)
                cli_usage_error("--max-run must be more than 0; leave it out for no limit");
        } else {
            contender_option(&a->contender, option);
        }
    }
}

static void read_arguments(int argc, char **argv, struct arguments *a)
{
    *a = (struct arguments){.job.max_run = SPAN_FOREVER};
    contender_init(&a->contender);
    bool more = read_options(argc, argv, a);
    a->contender.request.name = remote_lock_name(argv[optind]);
    optind++;
    if (more)
        read_options(argc, argv, a);
    else if (optind < argc && strcmp(argv[optind], "--") == 0)
        optind++;

    if (a->job.argv && optind < argc)
        cli_usage_error("-c takes the whole command as one argument, so '%s' is left over; put "
                        "the command in quotes",
                        text_show_string(argv[optind]).text);
    if (!a->job.argv && optind == argc)
        cli_usage_error("give a command to run after the lock's name; 'baton acquire' takes a "
                        "lock without one");
    if (!a->job.argv)
        a->job.argv = argv + optind;
}

int lock_main(int argc, char **argv)
{
    struct arguments a;
    read_arguments(argc, argv, &a);
    struct error err;
    if (!descendants_adopt(&err))
        return cli_fail(EXIT_CANNOT_RUN, "%s", err.text);
    int status;
    if (contender_acquire(&a.contender, &status))
        status = keeper_run(&a.contender, &a.job);
    return contender_finish(&a.contender, status);
}
