#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "client/holders.h"
#include "wire/limits.h"

enum { OPTION_WATCH = OPTION_OWN };
/* A watch asks again this often, so that it notices when nobody can answer any more. */
enum { ROUND_MS = 1000 };
enum { UNKNOWN = -1 };

static const char HELP[] =
    "Usage: baton leader [OPTIONS] NAME\n"
    "\n"
    "Prints the --value of the candidate that leads an election of 'baton elect'.\n"
    "\n"
    "      --watch              go on, with a line for each change; an empty line means no leader\n"
    "      --json               print name, and leader: null, or its value, token, host and so "
    "on\n" HELP_SERVERS "\n"
    "Exit status: 0 there is a leader; 1 there is none; 64 wrong usage; 69 no cluster or no\n"
    "majority.\n"
    "\n"
    "Examples:\n"
    "  curl \"http://$(baton leader api)/health\"\n"
    "  baton leader --watch api | while read -r address; do ./repoint.sh \"$address\"; done\n";

static const struct option OPTIONS[] = {
    {"watch", no_argument, NULL, OPTION_WATCH},
    {"servers", required_argument, NULL, OPTION_SERVERS},
    {"json", no_argument, NULL, OPTION_JSON},
    {0},
};

struct observer {
    struct client *client;
    struct bytes name;
    bool json, watching;
};

static json_t *leader_json(const struct claimant *leader)
{
    if (leader->token == 0)
        return json_null();
    return json_pack("{so sI sI so sI so sI}", "value", remote_json_text(leader->value), "token",
                     (json_int_t)leader->token, "weight", (json_int_t)leader->weight, "host",
                     remote_json_text(leader->host), "pid", (json_int_t)leader->pid, "label",
                     remote_json_text(leader->label), "age_ms",
                     (json_int_t)span_to_ms(leader->age));
}

/* Never an empty line, which would mean that there is no leader. */
static void print_value(const struct claimant *leader)
{
    struct buffer line = {0};
    text_escape(&line, leader->value.size  ? leader->value
                       : leader->host.size ? leader->host
                                           : bytes_of("-"));
    puts(line.data);
    buffer_free(&line);
}

static void print_leader(const struct observer *o, const struct claimant *leader)
{
    if (o->json)
        cli_print_json(
            json_pack("{so so}", "name", remote_json_text(o->name), "leader", leader_json(leader)));
    else if (leader->token != 0)
        print_value(leader);
    else if (o->watching)
        puts(isatty(STDOUT_FILENO) ? "(no leader)" : "");
    else if (isatty(STDERR_FILENO))
        cli_say("'%s' has no leader", text_show(o->name).text);
}

static int look(const struct observer *o)
{
    struct bytes holders;
    enum client_result result =
        holders_get(o->client, o->name, span_ms(FAILOVER_WAIT_MS), &holders);
    if (result != CLIENT_OK)
        return remote_fail(o->client, result);
    struct claimant leader = holders_newest(holders);
    print_leader(o, &leader);
    return leader.token == 0;
}

/* Ends only with an error. If that is in the output, main() reports it. */
static int watch(const struct observer *o)
{
    int64_t known = UNKNOWN;
    for (bool cut_off = false; fflush(stdout) == 0;) {
        struct bytes holders;
        enum client_result result =
            known == UNKNOWN || cut_off
                ? holders_get(o->client, o->name, span_ms(FAILOVER_WAIT_MS), &holders)
                : holders_watch(o->client, o->name, known, span_ms(ROUND_MS), NO_INTERRUPT,
                                &holders);
        bool answered = result == CLIENT_OK;
        if (!answered && (result != CLIENT_UNAVAILABLE || !client_has_contact(o->client)))
            return remote_fail(o->client, result);
        if (!answered && !cut_off)
            cli_say("cannot tell who leads, and will keep trying: %s", client_error(o->client));
        if (answered && cut_off)
            cli_say("the cluster answers again");
        cut_off = !answered;
        if (cut_off)
            continue;
        struct claimant leader = holders_newest(holders);
        if (leader.token != known)
            print_leader(o, &leader);
        known = leader.token;
    }
    return 0;
}

int leader_main(int argc, char **argv)
{
    struct observer o = {0};
    const char *servers = NULL;
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        o.watching |= option == OPTION_WATCH;
        o.json |= option == OPTION_JSON;
        if (option == OPTION_SERVERS)
            servers = optarg;
    }
    if (argc - optind != 1)
        cli_usage_error("give the name of one election");
    o.name = remote_lock_name(argv[optind]);
    o.client = remote_open(servers);
    int status = o.watching ? watch(&o) : look(&o);
    client_free(o.client);
    return status;
}
