/* What `lock`, `elect` and `acquire` share: the options of a request, and the wait for it. */
#pragma once

#include "cli/guard/signals.h"
#include "cli/remote.h"
#include "client/lease.h"
#include "wire/limits.h"

enum {
    OPTION_AT_LEAST = OPTION_OWN,
    OPTION_SLOTS,
    OPTION_WEIGHT,
    OPTION_PREEMPT,
    OPTION_VALUE,
    OPTION_LABEL,
    OPTION_VERBOSE,
    OPTION_CONTEND_OWN,
};

#define CONTEND_LETTERS "nw:E:xes"

/* clang-format off */
/* Those that a candidate in an election has too. */
#define CLAIM_OPTIONS                                 \
    {"ttl", required_argument, NULL, OPTION_TTL},     \
    {"value", required_argument, NULL, OPTION_VALUE}, \
    {"label", required_argument, NULL, OPTION_LABEL}, \
    {"verbose", no_argument, NULL, OPTION_VERBOSE},   \
    {"servers", required_argument, NULL, OPTION_SERVERS}

#define HELP_CLAIM                                                                        \
    "      --ttl DURATION       how long the lock lasts without renewal, 100ms to 60s\n"  \
    "                           (default: 10s)\n"                                         \
    "      --label TEXT         what others see in place of the program's name\n"         \
    "      --verbose            say what happens and who is in the way, on standard error\n" \
    HELP_SERVERS

#define CONTEND_OPTIONS                                     \
    {"nonblock", no_argument, NULL, 'n'},                   \
    {"nonblocking", no_argument, NULL, 'n'},                \
    {"nb", no_argument, NULL, 'n'},                         \
    {"wait", required_argument, NULL, 'w'},                 \
    {"timeout", required_argument, NULL, 'w'},              \
    {"conflict-exit-code", required_argument, NULL, 'E'},   \
    {"exclusive", no_argument, NULL, 'x'},                  \
    {"shared", no_argument, NULL, 's'},                     \
    {"slots", required_argument, NULL, OPTION_SLOTS},       \
    {"at-least", required_argument, NULL, OPTION_AT_LEAST}, \
    CLAIM_OPTIONS

#define HELP_CONTEND                                                                      \
    "  -n, --nonblock           fail at once if the lock is taken\n"                      \
    "  -w, --wait DURATION      fail if it is still taken after this (default: never)\n"  \
    "  -E, --conflict-exit-code N  the exit status in those two cases (default: 1)\n"     \
    "  -x, --exclusive          an exclusive lock (the default)\n"                        \
    "  -s, --shared             a shared lock: any number of these may hold it together\n" \
    "      --slots N            up to N holders; all must give the same N\n"              \
    "      --at-least DURATION  keep the name taken this long from the grant, up to 24h\n" \
    "      --value TEXT         a note that others can read while the lock is held\n"     \
    HELP_CLAIM
/* clang-format on */

struct contender {
    struct lock_request request;
    const char *servers;
    int busy_status;
    bool verbose;
    bool announced; /* We have said that we wait. */
    char owner[LOCK_OWNER_MAX + 1], host[LOCK_LABEL_MAX + 1];

    struct client *client;
    struct signals signals;
    struct lease lease;
};

void contender_init(struct contender *c);
/* Takes one of CONTEND_OPTIONS, OPTION_WEIGHT or OPTION_PREEMPT, with its value in optarg. */
void contender_option(struct contender *c, int option);
/* Opens `client` and `signals`, or exits. contender_finish() is to follow. */
void contender_open(struct contender *c);
/* Returns true with `lease` held, or else false with the exit status, having said why. */
bool contender_acquire(struct contender *c, int *status);
/* Says so if it fails. */
void contender_release(struct contender *c);
/* Returns `status`, unless Ctrl-C is what ended the work. */
int contender_finish(struct contender *c, int status);
