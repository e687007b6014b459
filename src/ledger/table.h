/* Who holds what. Each node times the leases on its own clock. */
#pragma once

#include "base/index.h"
#include "base/list.h"
#include "base/timers.h"
#include "cluster/decree.h"
#include "ledger/hasher.h"

enum { UNLOCKS_REMEMBERED = 4096 };

struct grant {
    struct list link;
    struct timer timer; /* The end of the lease, or `keep_until` once it lingers. */
    uint64_t token;
    struct mono_time granted;
    struct mono_time keep_until; /* ATLEAST: the name stays taken until then. */
    uint16_t ttl_ms;
    uint16_t name_size, value_size, owner_size;
    uint8_t id_size;
    uint8_t longest_s; /* The longest lease that it has had. */
    bool lingering;    /* Its holder is gone, and only ATLEAST keeps it. */
    char text[];       /* The name, id, value and owner. */
};

/* A grant as it travels: with lengths of time, since nodes share no clock. */
struct terms {
    struct bytes name, id, value, owner;
    uint64_t token;
    unsigned ttl_ms, longest_s;
    struct span left, keep, age;
    bool lingering;
};

/* Walks from the newest grant to the oldest, whatever is added or removed meanwhile. */
struct cursor {
    struct list link;
    struct list *next;
};

struct table {
    const struct hasher *hasher;
    struct index by_name;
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

static inline struct bytes grant_value(const struct grant *g)
{
    return (struct bytes){g->text + g->name_size + g->id_size, g->value_size};
}

static inline struct bytes grant_owner(const struct grant *g)
{
    return (struct bytes){g->text + g->name_size + g->id_size + g->value_size, g->owner_size};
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
    return t->by_name.count;
}

struct grant *table_find(const struct table *t, struct bytes name);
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
