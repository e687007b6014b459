/* Who holds what. Each node times the leases on its own clock. */
#pragma once

#include "base/index.h"
#include "base/list.h"
#include "base/timers.h"
#include "cluster/decree.h"
#include "ledger/details.h"
#include "ledger/hasher.h"

enum { UNLOCKS_REMEMBERED = 4096 };

enum grant_state {
    GRANT_HELD,
    GRANT_REVOKED,   /* It can no longer be renewed. */
    GRANT_LINGERING, /* Its holder is gone, and only ATLEAST keeps it. */
};

struct grant {
    struct list link;
    struct timer timer; /* The end of the lease, or `keep_until` once it lingers. */
    uint64_t token;
    struct mono_time granted;
    struct mono_time keep_until; /* ATLEAST: the name stays taken until then. */
    struct share *share;         /* NULL if exclusive. */
    uint16_t slots;              /* Or SLOTS_EXCLUSIVE, or SLOTS_SHARED. */
    uint16_t ttl_ms;
    uint16_t name_size, details_size;
    uint8_t id_size;
    uint8_t longest_s; /* The longest lease that it has had. */
    uint8_t state;
    char text[]; /* The name, the id and the encoded details. */
};

/* A grant as it travels: with lengths of time, since nodes share no clock. */
struct terms {
    struct bytes name, id, details;
    uint64_t token;
    unsigned slots, ttl_ms, longest_s;
    struct span left, keep, age;
    enum grant_state state;
};

/* Walks from the newest grant to the oldest, whatever is added or removed meanwhile. */
struct cursor {
    struct list link;
    struct list *next;
};

struct table {
    const struct hasher *hasher;
    struct index by_name; /* One grant of each name. */
    struct index shares;  /* Those that are not exclusive, by token and by id. */
    size_t count;
    struct list grants; /* Oldest first. */
    struct timers timers;
    struct list cursors;
    size_t bytes;
    size_t leases_by_length[CEILING_MAX_S + 1];
    /* An UNLOCK that is repeated across a failover should still be told that it succeeded. */
    uint64_t unlocked[UNLOCKS_REMEMBERED];
    size_t unlock_count;
};

static inline struct bytes grant_name(const struct grant *g)
{
    return (struct bytes){g->text, g->name_size};
}

static inline struct bytes grant_id(const struct grant *g)
{
    return (struct bytes){g->text + g->name_size, g->id_size};
}

static inline struct bytes grant_details(const struct grant *g)
{
    return (struct bytes){g->text + g->name_size + g->id_size, g->details_size};
}

/* How many grants the name of `any` has. `any` may be NULL. */
size_t grant_company(const struct grant *any);
/* Going round from `first`, the next grant of the same name, or NULL. */
struct grant *grant_next(const struct grant *first, const struct grant *g);

/* Whether a request in the mode `slots` fits beside `count` grants in the mode `held`. */
static inline bool slots_admit(unsigned held, size_t count, unsigned slots)
{
    return count == 0 || (slots == held && count < slots);
}

static inline unsigned lease_seconds(unsigned ttl_ms)
{
    return (ttl_ms + 999) / 1000;
}

struct terms grant_terms(const struct grant *g, struct mono_time now);

void table_init(struct table *t, const struct hasher *hasher);
/* Frees every grant. The table can be used again. */
void table_clear(struct table *t);

static inline size_t table_count(const struct table *t)
{
    return t->count;
}

/* Any one grant of the name, or NULL. The next two search among its company. */
struct grant *table_find(const struct table *t, struct bytes name);
struct grant *table_find_token(const struct table *t, struct grant *any, uint64_t token);
/* A lingering grant no longer answers to its id. */
struct grant *table_find_id(const struct table *t, struct grant *any, struct bytes id);
/* A grant with an age comes from a cursor, and is older than all that are here. */
struct grant *table_add(struct table *t, struct mono_time now, const struct terms *terms);
/* Never shortens the lease. */
void table_renew(struct table *t, struct grant *g, struct mono_time now, unsigned ttl_ms);
void table_linger(struct table *t, struct grant *g);
void table_remove(struct table *t, struct grant *g);

void table_note_unlock(struct table *t, uint64_t token);
bool table_was_unlocked(const struct table *t, uint64_t token);

/* In seconds, rounded up; 0 with no lease. */
unsigned table_longest_lease(const struct table *t);

void cursor_open(struct table *t, struct cursor *c);
/* NULL at the end. */
struct grant *cursor_next(struct table *t, struct cursor *c);
void cursor_close(struct cursor *c);
