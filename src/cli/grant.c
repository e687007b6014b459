/* `renew`, `release` and `check`: one step each on a grant that `acquire` or `lock` has taken. */
#include <inttypes.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/remote.h"

#define HELP_COMMON "      --json               print the result as JSON\n" HELP_SERVERS "\n"

static const char RENEW_HELP[] =
    "Usage: baton renew [OPTIONS] NAME TOKEN\n"
    "\n"
    "Makes a lock last for another TTL from now.\n"
    "\n"
    "      --ttl DURATION       100ms to 60s (default: the TTL that it was taken "
    "with)\n" HELP_COMMON
    "Exit status: 0 renewed; 75 the lock is lost; 64 wrong usage; 69 no cluster or no majority.\n"
    "\n"
    "Example:\n"
    "  baton renew deploy $token || exit\n";

static const char RELEASE_HELP[] =
    "Usage: baton release [OPTIONS] NAME TOKEN\n"
    "\n"
    "Gives a lock back. A later grant of the same name is never touched. The next holder starts\n"
    "at once, so to take a lock from a command that still runs, use 'baton revoke'.\n"
    "\n" HELP_COMMON
    "Exit status: 0 released; 1 it was not held; 64 wrong usage; 69 no cluster or no majority.\n"
    "\n"
    "Example:\n"
    "  baton release deploy $token\n";

static const char CHECK_HELP[] =
    "Usage: baton check [OPTIONS] NAME TOKEN\n"
    "\n"
    "Tells by its exit status whether that grant still holds.\n"
    "\n" HELP_COMMON
    "Exit status: 0 it holds; 1 it does not; 64 wrong usage; 69 no cluster or no majority.\n"
    "\n"
    "Example:\n"
    "  baton check \"$BATON_LOCK\" \"$BATON_TOKEN\" && mv report.new report\n";

/* Only `renew` has the first. */
static const struct option OPTIONS[] = {
    {"ttl", required_argument, NULL, OPTION_TTL},
    {"servers", required_argument, NULL, OPTION_SERVERS},
    {"json", no_argument, NULL, OPTION_JSON},
    {0},
};

struct step {
    struct baton *handle;
    const char *name;
    int64_t token;
    struct span ttl;
    bool json;
};

static struct step prepare(int argc, char **argv, const struct option *options, const char *help)
{
    struct step s = {0};
    const char *servers = NULL;
    for (int option; (option = cli_next_option(argc, argv, "", options, help)) != -1;) {
        if (option == OPTION_TTL)
            s.ttl = remote_ttl(optarg);
        else if (option == OPTION_SERVERS)
            servers = optarg;
        else
            s.json = true;
    }
    if (argc - optind != 2)
        cli_usage_error("give the lock's name, and the token that 'baton acquire' printed");
    s.name = remote_lock_name(argv[optind]).data;
    s.token = cli_int("the token", argv[optind + 1], 1, INT64_MAX);
    s.handle = remote_open_handle(servers);
    return s;
}

/* Takes over `value`, which goes under `key` in the JSON. */
static int finish(struct step *s, enum baton_status result, const char *key, json_t *value,
                  int lost_status)
{
    bool answered = result == BATON_OK || result == BATON_LOST;
    int status = !answered ? remote_fail_call(result) : result == BATON_OK ? 0 : lost_status;
    if (answered && s->json)
        remote_print_grant(bytes_of(s->name), s->token, key, value);
    else
        json_decref(value);
    baton_close(s->handle);
    return status;
}

static void say_if_lost(const struct step *s, enum baton_status result)
{
    if (result == BATON_LOST)
        cli_say("token %" PRId64 " does not hold '%s': %s", s->token,
                text_show_string(s->name).text, baton_error());
}

int renew_main(int argc, char **argv)
{
    struct step s = prepare(argc, argv, OPTIONS, RENEW_HELP);
    int64_t valid_ms = 0;
    enum baton_status result =
        baton_renew(s.handle, s.name, s.token, span_to_ms_up(s.ttl), &valid_ms);
    say_if_lost(&s, result);
    return finish(&s, result, "valid_ms", json_integer(valid_ms), EXIT_LOST);
}

int release_main(int argc, char **argv)
{
    struct step s = prepare(argc, argv, OPTIONS + 1, RELEASE_HELP);
    enum baton_status result = baton_release(s.handle, s.name, s.token);
    say_if_lost(&s, result);
    return finish(&s, result, "released", json_boolean(result == BATON_OK), 1);
}

int check_main(int argc, char **argv)
{
    struct step s = prepare(argc, argv, OPTIONS + 1, CHECK_HELP);
    enum baton_status result = baton_check(s.handle, s.name, s.token);
    return finish(&s, result, "held", json_boolean(result == BATON_OK), 1);
}
