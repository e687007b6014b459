/* Measures the algorithms on real nodes in virtual time, for `baton sim compare`. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* One way, on every link. Under contention each message takes from half to 1.5 times this. */
enum { COMPARE_DELAY_MS = 1, COMPARE_ENTRIES_PER_CLIENT = 50 };

/* Counts of messages are per entry and exit, and of those that cross a link. */
enum figure {
    /* One requester at a time: the mean over the nodes that are not the coordinator. */
    LONE_MESSAGES,
    LONE_DELAY, /* The messages that are sent before the entry. */
    LONE_ROUND_TRIPS,
    LONE_ROUND_TRIPS_WITH_LEDGER,
    LONE_LEDGER_MESSAGES,
    LONE_WAKES,
    /* The delay again, over all the nodes. */
    DELAY_LEAST,
    DELAY_MEAN,
    DELAY_MOST,

    /* A client on every node, and N on the first. Each asks again as soon as it has released. */
    CONTENDED_MESSAGES,
    CONTENDED_LEDGER_MESSAGES,
    CONTENDED_WAKES,
    CONTENDED_TRIES,
    CONTENDED_MS_PER_ENTRY,
    FAIRNESS, /* Jain's index of the clients' entries: 1 if all had as many. */
    LONGEST_WAIT_MS,
    MOST_PASSED, /* The most entries of others during one wait. */

    /* From the loss of the holder's node until a waiter has the lock. */
    MEMBER_CRASH_MS,
    COORDINATOR_CRASH_MS,
    COORDINATOR_SILENCE_MS,

    /* To replace a lost coordinator. Any one node notices first, or all do together. */
    ELECTION_BEST,
    ELECTION_WORST,
    ELECTION_TOGETHER,
    ELECTION_ROUND_TRIPS, /* This and the next are for when all notice together. */
    ELECTION_FAILOVER_MS,
    FIGURES
};

struct trial {
    const char *mutex, *election; /* NULL for the default. */
    int nodes;
    uint64_t seed;
    double figures[FIGURES]; /* NAN where one does not apply. */
};

/* Each fills in `figures`. It fails if a promise breaks, or if some client is never served. */
bool compare_mutex(struct trial *t, struct error *err);
bool compare_election(struct trial *t, struct error *err);
