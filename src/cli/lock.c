#include "cli/commands.h"
#include "cli/wrapper.h"

static const char HELP[] =
    "Usage: baton lock [OPTIONS] NAME [--] COMMAND [ARGUMENT...]\n"
    "       baton lock [OPTIONS] NAME -c STRING\n"
    "\n"
    "Runs a command while holding a lock, as flock(1) does, but across machines. The lock is\n"
    "renewed for as long as the command runs. If it is lost, the command and everything that it\n"
    "started are stopped before anyone else gets it. The command finds BATON_LOCK, BATON_TOKEN\n"
    "(the fencing token) and BATON_OWNER in its environment.\n"
    "\n" HELP_WRAPPER HELP_CONTEND "\n"
    "Exit status: the command's, or 128 + its signal; 1 taken; 64 wrong usage; 69 no cluster or\n"
    "no majority; 75 the lock was lost; 76 refused to break a deadlock; 77 not authorised;\n"
    "124 --max-run; 126, 127 the command cannot be run.\n"
    "\n"
    "Examples:\n"
    "  baton lock backup -- ./backup.sh\n"
    "  baton lock -w 30s migrate -c './migrate --fence $BATON_TOKEN'\n"
    "  baton lock --slots 3 uplink -- rsync -a data/ store:    # three at a time\n"
    "  baton lock -n --at-least 30s report ./report.sh    # in every host's crontab; runs once\n";

static const struct option OPTIONS[] = {WRAPPER_OPTIONS, CONTEND_OPTIONS, {0}};
static const struct wrapper_syntax SYNTAX = {WRAPPER_LETTERS CONTEND_LETTERS, OPTIONS, HELP};

int lock_main(int argc, char **argv)
{
    struct wrapper w;
    wrapper_open(&w, argc, argv, &SYNTAX);
    return contender_finish(&w.contender, keeper_run(&w.contender, &w.job).status);
}
