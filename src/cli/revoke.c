#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/claimants.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "wire/limits.h"

enum { OPTION_WAIT = OPTION_OWN };
/* A watch ends only when the newest holder changes, and an older one may be the last to go. */
enum { LOOK_AGAIN_MS = 100 };

static const char HELP[] =
    "Usage: baton revoke [OPTIONS] NAME [TOKEN]\n"
    "\n"
    "Takes a lock back from all its holders, or from the one with TOKEN. A holder finds out at\n"
    "its next renewal, within a third of its TTL, and 'baton lock' then stops its command. The\n"
    "next waiter starts only when the holder has let go or its lease has run out. A name that\n"
    "only --at-least keeps is freed at once.\n"
    "\n"
    "      --wait               return only when those holders are gone\n"
    "      --json               print name, and revoked: how many grants\n" HELP_SERVERS "\n"
    "Exit status: 0 revoked; 1 it was not held; 64 wrong usage; 69 no cluster or no majority.\n"
    "\n"
    "Example:\n"
    "  baton locks backup && baton revoke --wait backup\n";

static const struct option OPTIONS[] = {
    {"wait", no_argument, NULL, OPTION_WAIT},
    {"servers", required_argument, NULL, OPTION_SERVERS},
    {"json", no_argument, NULL, OPTION_JSON},
    {0},
};

struct revocation {
    struct client *client;
    struct bytes name;
    int64_t token; /* 0 for all. */
    bool json, waits;

    int64_t count;
    struct buffer lines; /* Whom it took the lock from. */
};

static bool concerns(const struct revocation *r, const struct claimant *holder)
{
    return r->token == 0 || holder->token == r->token;
}

static enum client_result revoke_holders(struct revocation *r)
{
    struct bytes holders;
    enum client_result result =
        holders_get(r->client, r->name, span_ms(FAILOVER_WAIT_MS), &holders);
    if (result != CLIENT_OK)
        return result;
    for (struct claimant holder; claimant_take(&holders, &holder);) {
        if (!concerns(r, &holder))
            continue;
        buffer_printf(&r->lines, "revoked %s\n", claimant_describe(&holder).text);
        /* Then the lock cannot be taken from a successor, by a resend or by bad timing. */
        if (bytes_is_word(holder.mode, "exclusive"))
            r->token = holder.token;
    }
    return holders_revoke(r->client, r->name, r->token, &r->count);
}

static bool any_left(const struct revocation *r, struct bytes holders)
{
    for (struct claimant holder; claimant_take(&holders, &holder);) {
        if (concerns(r, &holder) && bytes_is_word(holder.state, "revoked"))
            return true;
    }
    return false;
}

static enum client_result await_departure(const struct revocation *r)
{
    for (int64_t newest = 0;;) {
        struct bytes holders;
        enum client_result result =
            holders_watch(r->client, r->name, newest, span_ms(newest ? LOOK_AGAIN_MS : 0),
                          NO_INTERRUPT, &holders);
        if (result != CLIENT_OK || !any_left(r, holders))
            return result;
        newest = holders_newest(holders).token;
    }
}

static void print_result(const struct revocation *r)
{
    if (r->json)
        cli_print_json(json_pack("{so sI}", "name", remote_json_text(r->name), "revoked",
                                 (json_int_t)r->count));
    else if (r->count == 0 && r->token != 0)
        cli_say("token %" PRId64 " does not hold '%s'", r->token, text_show(r->name).text);
    else if (r->count == 0)
        cli_say("nobody holds '%s'", text_show(r->name).text);
    else if (r->lines.size > 0)
        fputs(r->lines.data, stdout);
    else
        printf("revoked %" PRId64 " grant%s\n", r->count, r->count == 1 ? "" : "s");
    fflush(stdout);
}

int revoke_main(int argc, char **argv)
{
    struct revocation r = {0};
    const char *servers = NULL;
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        r.waits |= option == OPTION_WAIT;
        r.json |= option == OPTION_JSON;
        if (option == OPTION_SERVERS)
            servers = optarg;
    }
    r.name = remote_lock_name(argv[optind]);
    if (argc - optind > 2)
        cli_usage_error("give the lock's name, and at most one token");
    if (argc - optind == 2)
        r.token = cli_int("the token", argv[optind + 1], 1, INT64_MAX);
    r.client = remote_open(servers);

    enum client_result result = revoke_holders(&r);
    if (result == CLIENT_OK)
        print_result(&r);
    if (result == CLIENT_OK && r.waits)
        result = await_departure(&r);
    int status = result == CLIENT_OK ? r.count == 0 : remote_fail(r.client, result);
    buffer_free(&r.lines);
    client_free(r.client);
    return status;
}
