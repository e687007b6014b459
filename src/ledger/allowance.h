/* What the coordinator may give out without asking Raft: tokens from a reserved block, and leases
 * up to the ceiling. If every book is lost, those two are all that the next view knows. */
#pragma once

#include "ledger/ledger.h"

struct allowance {
    struct consensus *consensus;
    const struct book *book;
    uint64_t last_token;
    unsigned wanted_s; /* The longest lease that has been refused. */
    unsigned recent_s; /* The longest asked for since the last review. */
    struct mono_time review_at;
    /* A lower ceiling may take effect at any time once it is proposed, so it is obeyed already. */
    bool lowering;
    unsigned lower_s;
    uint64_t lower_serial;
};

/* For each view. */
void allowance_start(struct allowance *a, struct consensus *consensus, const struct book *book);

/* If not, the ceiling will be raised: ask again when the decree changes. */
bool allowance_permits(struct allowance *a, unsigned ttl_ms);

static inline bool allowance_has_token(const struct allowance *a)
{
    return a->last_token < a->consensus->decree.token_last;
}

static inline uint64_t allowance_take_token(struct allowance *a)
{
    BATON_ASSERT(allowance_has_token(a));
    return ++a->last_token;
}

/* While serving. If the cluster is `closing`, the ceiling goes as low as it can at once. */
void allowance_turn(struct allowance *a, bool closing);
