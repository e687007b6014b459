/* All that the clients asked and were told, in true time. The promises are checked against this. */
#pragma once

#include "base/bytes.h"
#include "base/index.h"
#include "base/text.h"

enum { OWNER_TEXT_MAX = 64 };

/* A growing array of pointers, which owns what they point to. */
struct pile {
    void **items;
    size_t count, capacity;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses. */
#define PILE_EACH(item, pile, type)                                                              \
    for (type * item, **item##_at = (type **)(pile)->items;                                      \
         item##_at && item##_at < (type **)(pile)->items + (pile)->count && (item = *item##_at); \
         item##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The history of one name. */
struct story {
    char *name;
    struct shown shown; /* For messages. */
    struct pile claims;
    struct pile tenures; /* By token. */
};

struct claim_terms {
    unsigned ttl_ms, at_least_ms, value_size;
    unsigned slots; /* 0 for an ordinary lock. */
    int weight;
    bool shared;
    bool named; /* It has an ID, so it may be resent and cancelled. */
    char owner[OWNER_TEXT_MAX];
};

/* One request for a lock, however often it is sent. */
struct claim {
    struct story *story;
    struct user *user;
    struct claim_terms terms;
    char id[16];
    int copies;
    struct call *first, *last;  /* Of its LOCKs. */
    uint64_t floor;             /* The highest token that anyone knew when it was first sent. */
    struct mono_time cancelled; /* When CANCEL was first sent. */
};

/* One grant, as its client knows it. Times that have not come are MONO_NEVER. */
struct tenure {
    struct claim *claim;
    uint64_t token;
    struct mono_time known;    /* When the client first heard of it. */
    struct mono_time expires;  /* When the client's clock says that it runs out. */
    struct mono_time unlocked; /* When UNLOCK was first sent. */
    struct mono_time freed;    /* When an UNLOCK was first answered. */
};

enum verb { VERB_LOCK, VERB_RENEW, VERB_UNLOCK, VERB_CHECK, VERB_CANCEL, VERB_HOLDERS };

enum outcome {
    OUTCOME_PENDING,
    OUTCOME_YES,     /* Granted, renewed, 1, or some holder. */
    OUTCOME_NO,      /* Busy, LOST, 0, or no holder. */
    OUTCOME_REFUSED, /* Any other error. It may have been carried out all the same. */
    OUTCOME_DROPPED, /* The connection ended first. */
};

struct call {
    enum verb verb;
    struct claim *claim;
    struct tenure *tenure; /* Which it is about; for a LOCK, once it is granted. */
    unsigned ttl_ms;       /* For RENEW; 0 for the grant's own. */
    struct span wait;

    struct user *user;
    struct machine *machine;
    struct mono_time sent, answered;
    enum outcome outcome;
    char error[16];     /* Its first word. */
    uint64_t token;     /* For HOLDERS, the first holder's. */
    uint64_t forgotten; /* The history's, when it was answered. */
    struct call *next;  /* On its connection. */
};

struct history {
    struct pile stories, calls;
    struct index by_name;
    unsigned claim_count;
    uint64_t highest_token;
    uint64_t forgotten; /* So many nodes were lost that grants up to this token may be too. */
};

void history_free(struct history *h);
struct claim *history_claim(struct history *h, struct user *user, const char *name,
                            const struct claim_terms *terms);
/* Returns the history's own copy. */
struct call *history_on_sent(struct history *h, const struct call *call);
/* The grant with this token, which is added if it is new. */
struct tenure *history_on_grant(struct history *h, const struct call *call, uint64_t token);

/* Until when the client counts on it. */
static inline struct mono_time tenure_end(const struct tenure *t)
{
    return mono_min(t->expires, mono_min(t->unlocked, t->claim->cancelled));
}

static inline bool claim_is_exclusive(const struct claim *c)
{
    return !c->terms.shared && c->terms.slots <= 1;
}

/* Whether the two may never hold the name together, whatever else does. */
static inline bool claims_conflict(const struct claim *a, const struct claim *b)
{
    return claim_is_exclusive(a) || claim_is_exclusive(b) || a->terms.shared != b->terms.shared;
}

const char *verb_name(enum verb verb);

#define CALL_OUTCOME_WORDS                                                                        \
    "pending|granted|busy|renewed|lost|released|held|gone|withdrawn|dropped|noquorum|quarantine|" \
    "deadlock|error"

/* One of those. */
const char *call_outcome_word(const struct call *call);
