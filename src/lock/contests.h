/* Runs a distributed mutex algorithm for this node's clients.
 *
 * For each name the node contends with one request at a time, the oldest. It stays inside from its
 * win until that request ends without the lock, or the ledger shows that the grant has ended. */
#pragma once

#include "ledger/ledger.h"
#include "lock/mutex/mutex.h"

/* A request's part in a contest. */
struct entrant {
    struct list link;
    struct entry *entry; /* NULL while it takes no part. */
    uint64_t stamp;
};

struct contests {
    struct ledger *ledger;
    const struct mutex_algorithm *algorithm;
    void (*on_win)(struct contests *all, struct entrant *winner);
    struct index by_name;
    struct list entries, due;
    struct timers timers;
    struct buffer to_self;
};

void contests_init(struct contests *all, struct ledger *ledger,
                   void (*on_win)(struct contests *, struct entrant *));
/* For each view. Entrants must enter again. This also frees it. */
void contests_clear(struct contests *all);

static inline bool contests_are_held(const struct contests *all)
{
    return all->algorithm != &CENTRAL;
}

/* For members only. The first time, this gives the entrant its stamp. */
void contests_enter(struct contests *all, struct entrant *who, struct bytes name, struct bytes id);
/* When its request has been answered. */
void contests_leave(struct contests *all, struct entrant *who, struct bytes id);

void contests_on_change(struct contests *all, struct bytes name);
void contests_on_message(struct contests *all, int from, struct message *m);
void contests_turn(struct contests *all);
struct mono_time contests_deadline(const struct contests *all);
