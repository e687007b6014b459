#include "base/text.h"
#include "cli/commands.h"
#include "cli/wrapper.h"

static const char HELP[] =
    "Usage: baton elect [OPTIONS] NAME [--] COMMAND [ARGUMENT...]\n"
    "       baton elect [OPTIONS] NAME -c STRING\n"
    "\n"
    "Keeps one copy of a program running among all who run this with the same NAME. The leader\n"
    "runs the command, as under 'baton lock', and the others stand by. A leader that loses the\n"
    "lead stops its command and stands again. One whose command ends by itself exits.\n"
    "\n"
    "      --weight N           the heaviest candidate is next (default: 0)\n"
    "      --preempt            ask a lighter leader to stop, and start once it has\n"
    "      --value TEXT         what 'baton leader' prints (default: the host's "
    "name)\n" HELP_WRAPPER HELP_CLAIM "\n"
    "Exit status: the command's, or 128 + its signal; otherwise as for 'baton lock'.\n"
    "\n"
    "Examples:\n"
    "  baton elect scheduler -- ./scheduler\n"
    "  baton elect --weight 10 --preempt --value 10.0.0.1:8080 api -- ./api --port 8080\n";

static const struct option OPTIONS[] = {
    {"weight", required_argument, NULL, OPTION_WEIGHT},
    {"preempt", no_argument, NULL, OPTION_PREEMPT},
    WRAPPER_OPTIONS,
    CLAIM_OPTIONS,
    {0},
};
static const struct wrapper_syntax SYNTAX = {WRAPPER_LETTERS, OPTIONS, HELP};

int elect_main(int argc, char **argv)
{
    struct wrapper w;
    struct contender *c = &w.contender;
    wrapper_open(&w, argc, argv, &SYNTAX);
    if (!c->request.value.data)
        c->request.value = c->request.host;

    for (;;) {
        struct outcome outcome = keeper_run(c, &w.job);
        bool deposed = outcome.ending == ENDED_LOST || outcome.ending == ENDED_ORPHANED;
        if (!deposed || c->signals.told_to_quit)
            return contender_finish(c, outcome.status);
        cli_say("standing for '%s' again", text_show(c->request.name).text);
    }
}
