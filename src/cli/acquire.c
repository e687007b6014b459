#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/contend.h"

static const char HELP[] =
    "Usage: baton acquire [OPTIONS] NAME\n"
    "\n"
    "Takes a lock and prints its token. Nothing renews the lock: it lasts for the TTL, unless you\n"
    "run 'baton renew' or 'baton release'. 'baton lock' does all that for one command.\n"
    "\n" HELP_CONTEND "      --json               print name, token and valid_ms as JSON\n"
    "\n"
    "Exit status: 0 granted; 1 taken; 64 wrong usage; 69 no cluster or no majority; 76 refused to\n"
    "break a deadlock.\n"
    "\n"
    "Example:\n"
    "  token=$(baton acquire --ttl 60s deploy) && ./deploy.sh; baton release deploy $token\n";

static const struct option OPTIONS[] = {
    CONTEND_OPTIONS,
    {"json", no_argument, NULL, OPTION_JSON},
    {0},
};

static int print_token(struct contender *c, bool json)
{
    if (json)
        remote_print_grant(c->lease.name, c->lease.token, "valid_ms",
                           remote_json_ms_until(c->lease.expires));
    else
        printf("%" PRId64 "\n", c->lease.token);
    if (fflush(stdout) == 0)
        return 0;
    cli_say("cannot print the token, so the lock is given back: %s", strerror(errno));
    contender_release(c);
    return EXIT_IO;
}

int acquire_main(int argc, char **argv)
{
    struct contender c;
    contender_init(&c);
    bool json = false;
    for (int option;
         (option = cli_next_option(argc, argv, CONTEND_LETTERS, OPTIONS, HELP)) != -1;) {
        if (option == OPTION_JSON)
            json = true;
        else
            contender_option(&c, option);
    }
    c.request.name = remote_lock_name(argv[optind]);
    if (optind + 1 < argc)
        cli_usage_error("'%s' is left over; to run a command, use 'baton lock'",
                        text_show_string(argv[optind + 1]).text);
    c.request.pid = getppid(); /* We are about to end; the lock is our caller's. */
    if (!c.request.label.data)
        c.request.label = bytes_of("acquire");
    contender_open(&c);
    int status;
    if (contender_acquire(&c, &status))
        status = print_token(&c, json);
    return contender_finish(&c, status);
}
