/* All that Raft decides: the roster, the view, the lease ceiling and the tokens handed out. */
#pragma once

#include "cluster/roster.h"

#define TOKEN_BLOCK (UINT64_C(1) << 24)
#define TOKEN_MAX ((UINT64_C(1) << 53) - 1)

enum { CEILING_MAX_S = 60, REASON_MAX = 200 };

struct decree {
    uint64_t serial; /* Counts changes, so of two decrees the later is known at sight. */
    struct roster roster;
    node_set voters; /* The roster's. */
    struct view view;
    char reason[REASON_MAX]; /* For the view, in words. */
    /* Bit n: this slot, in the incarnation that `view` has for it, was a member n views ago. */
    uint64_t attendance[NODES_MAX];
    unsigned ceiling_s;  /* No lease outstanding is longer. */
    uint64_t token_base; /* This view's tokens are above this, */
    uint64_t token_last; /* and no higher than this. */
};

enum proposal_kind { PROPOSE_VIEW, PROPOSE_LIMITS, PROPOSE_ROSTER, PROPOSAL_KINDS };

/* A compare-and-set. Applying one twice, or late, does nothing. */
struct proposal {
    enum proposal_kind kind;
    struct view view; /* PROPOSE_VIEW, PROPOSE_ROSTER: holds only if its epoch is the next. */
    char reason[REASON_MAX];
    struct roster roster; /* PROPOSE_ROSTER: changes together with the view. */
    uint64_t serial;      /* PROPOSE_LIMITS: holds only if this is still the decree's. */
    unsigned ceiling_s;
    bool more_tokens;
};

void decree_init(struct decree *d, const struct roster *roster);
bool decree_allows(const struct decree *d, const struct proposal *p);
void decree_apply(struct decree *d, const struct proposal *p);

/* Whether each view after epoch `after`, and before the present one, shares a member with the
 * present one in the same incarnation. */
bool decree_witnessed_since(const struct decree *d, uint64_t after);

void decree_put(struct buffer *out, const struct decree *d);
void decree_take(struct reader *in, struct decree *d);
void proposal_put(struct buffer *out, const struct proposal *p);
void proposal_take(struct reader *in, struct proposal *p);
