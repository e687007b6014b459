/* What `lock` and `acquire` share: the options of a request, and the wait for the grant. */
#pragma once

#include "cli/guard/signals.h"
#include "cli/remote.h"
#include "client/lease.h"
#include "wire/limits.h"

enum { OPTION_AT_LEAST = OPTION_OWN, OPTION_VALUE, OPTION_VERBOSE, OPTION_CONTEND_OWN };

#define CONTEND_LETTERS "nw:E:xe"

/* clang-format off */
#define CONTEND_OPTIONS                                     \
    {"nonblock", no_argument, NULL, 'n'},                   \
    {"nonblocking", no_argument, NULL, 'n'},                \
    {"nb", no_argument, NULL, 'n'},                         \
    {"wait", required_argument, NULL, 'w'},                 \
    {"timeout", required_argument, NULL, 'w'},              \
    {"conflict-exit-code", required_argument, NULL, 'E'},   \
    {"exclusive", no_argument, NULL, 'x'},                  \
    {"ttl", required_argument, NULL, OPTION_TTL},           \
    {"at-least", required_argument, NULL, OPTION_AT_LEAST}, \
    {"value", required_argument, NULL, OPTION_VALUE},       \
    {"verbose", no_argument, NULL, OPTION_VERBOSE},         \
    {"servers", required_argument, NULL, OPTION_SERVERS}

#define HELP_CONTEND                                                                      \
    "  -n, --nonblock           fail at once if the lock is taken\n"                      \
    "  -w, --wait DURATION      fail if it is still taken after this (default: never)\n"  \
    "  -E, --conflict-exit-code N  the exit status in those two cases (default: 1)\n"     \
    "  -x, --exclusive          an exclusive lock (the default)\n"                        \
    "      --ttl DURATION       how long the lock lasts without renewal, 100ms to 60s\n"  \
    "                           (default: 10s)\n"                                         \
    "      --at-least DURATION  keep the name taken this long from the grant, up to 24h\n" \
    "      --value TEXT         a note that others can read while the lock is held\n"     \
    "      --verbose            say what happens, on standard error\n"                    \
    HELP_SERVERS
/* clang-format on */

struct contender {
    struct lock_request request;
    const char *servers;
    int busy_status;
    bool verbose;
    char owner[LOCK_OWNER_MAX + 1];

    struct client *client;
    struct signals signals;
    struct lease lease;
};

void contender_init(struct contender *c);
/* Takes one of CONTEND_OPTIONS, with its value in optarg. */
void contender_option(struct contender *c, int option);
/* Returns true with `lease` held, or else false with the exit status, having said why. Either way
 * `signals` is open, and contender_finish() is to follow. */
bool contender_acquire(struct contender *c, int *status);
/* Says so if it fails. */
void contender_release(struct contender *c);
/* Returns `status`, unless Ctrl-C is what ended the work. */
int contender_finish(struct contender *c, int status);
