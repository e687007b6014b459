#include "ledger/table.h"

#include <stdlib.h>

#include "base/memory.h"

/* The grants of one name that is not held exclusively. */
struct company {
    struct list shares;
    size_t count;
};

struct share {
    struct list link;
    struct company *company;
    struct grant *grant;
};

size_t grant_company(const struct grant *any)
{
    return !any ? 0 : any->share ? any->share->company->count : 1;
}

struct grant *grant_next(const struct grant *first, const struct grant *g)
{
    if (!g->share)
        return NULL;
    struct list *next = g->share->link.next;
    if (next == &g->share->company->shares)
        next = next->next;
    struct grant *following = CONTAINER_OF(next, struct share, link)->grant;
    return following == first ? NULL : following;
}

static struct span until(struct mono_time end, struct mono_time now)
{
    return mono_since(mono_max(end, now), now);
}

struct terms grant_terms(const struct grant *g, struct mono_time now)
{
    return (struct terms){
        .name = grant_name(g),
        .id = grant_id(g),
        .details = grant_details(g),
        .slots = g->slots,
        .token = g->token,
        .ttl_ms = g->ttl_ms,
        .longest_s = g->longest_s,
        .left = until(g->timer.at, now),
        .keep = until(g->keep_until, now),
        .age = mono_since(now, g->granted),
        .state = g->state,
    };
}

void table_init(struct table *t, const struct hasher *hasher)
{
    *t = (struct table){.hasher = hasher};
    list_init(&t->grants);
    list_init(&t->cursors);
}

void table_clear(struct table *t)
{
    BATON_ASSERT(list_empty(&t->cursors));
    LIST_EACH (g, &t->grants, struct grant, link) {
        if (g->share && --g->share->company->count == 0)
            free(g->share->company);
        free(g->share);
        free(g);
    }
    index_free(&t->shares);
    index_free(&t->by_name);
    timers_free(&t->timers);
    table_init(t, t->hasher);
}

struct grant *table_find(const struct table *t, struct bytes name)
{
    uint64_t hash = hasher_hash(t->hasher, name);
    struct grant *g;
    for (size_t probe = 0; (g = index_next(&t->by_name, hash, &probe));)
        if (bytes_equal(grant_name(g), name))
            break;
    return g;
}

static uint64_t token_hash(const struct table *t, uint64_t token)
{
    return hasher_hash(t->hasher, (struct bytes){(const char *)&token, sizeof token});
}

static uint64_t id_hash(const struct table *t, const struct grant *any, struct bytes id)
{
    return hasher_pair(t->hasher, hasher_hash(t->hasher, grant_name(any)), id);
}

struct grant *table_find_token(const struct table *t, struct grant *any, uint64_t token)
{
    if (!any || !any->share)
        return any && any->token == token ? any : NULL;
    uint64_t hash = token_hash(t, token);
    struct grant *g;
    for (size_t probe = 0; (g = index_next(&t->shares, hash, &probe));)
        if (g->token == token && g->share->company == any->share->company)
            break;
    return g;
}

static bool answers_to(const struct grant *g, struct bytes id)
{
    return g->state != GRANT_LINGERING && bytes_equal(grant_id(g), id);
}

struct grant *table_find_id(const struct table *t, struct grant *any, struct bytes id)
{
    if (!any || !any->share)
        return any && answers_to(any, id) ? any : NULL;
    uint64_t hash = id_hash(t, any, id);
    struct grant *g;
    for (size_t probe = 0; (g = index_next(&t->shares, hash, &probe));)
        if (answers_to(g, id) && g->share->company == any->share->company)
            break;
    return g;
}

/* Returns whether the name had no grant before. */
static bool join_company(struct table *t, struct grant *g)
{
    const struct grant *any = table_find(t, grant_name(g));
    struct company *company = any ? any->share->company : mem_alloc(sizeof *company);
    if (!any)
        list_init(&company->shares);
    g->share = mem_alloc(sizeof *g->share);
    *g->share = (struct share){.company = company, .grant = g};
    list_insert_before(&company->shares, &g->share->link);
    company->count++;
    index_add(&t->shares, token_hash(t, g->token), g);
    index_add(&t->shares, id_hash(t, g, grant_id(g)), g);
    return !any;
}

static void leave_company(struct table *t, struct grant *g)
{
    index_remove(&t->shares, token_hash(t, g->token), g);
    index_remove(&t->shares, id_hash(t, g, grant_id(g)), g);
    list_remove(&g->share->link);
    if (--g->share->company->count == 0)
        free(g->share->company);
    free(g->share);
}

static size_t size_of(const struct grant *g)
{
    size_t size = offsetof(struct grant, text) + g->name_size + g->id_size + g->details_size;
    return size < sizeof *g ? sizeof *g : size;
}

static void set_longest(struct table *t, struct grant *g, unsigned longest_s)
{
    t->leases_by_length[g->longest_s]--;
    g->longest_s = (uint8_t)longest_s;
    t->leases_by_length[g->longest_s]++;
}

struct grant *table_add(struct table *t, struct mono_time now, const struct terms *terms)
{
    struct grant head = {
        .token = terms->token,
        .granted = {now.ns - terms->age.ns},
        .keep_until = mono_add(now, terms->keep),
        .ttl_ms = (uint16_t)terms->ttl_ms,
        .name_size = (uint16_t)terms->name.size,
        .details_size = (uint16_t)terms->details.size,
        .slots = (uint16_t)terms->slots,
        .id_size = (uint8_t)terms->id.size,
        .longest_s = (uint8_t)terms->longest_s,
        .state = (uint8_t)terms->state,
    };
    struct grant *g = mem_resize(NULL, 1, size_of(&head));
    *g = head;
    char *text = g->text;
    const struct bytes parts[] = {terms->name, terms->id, terms->details};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i].size > 0)
            text = mempcpy(text, parts[i].data, parts[i].size);

    list_insert_before(terms->age.ns > 0 ? t->grants.next : &t->grants, &g->link);
    if (g->slots == SLOTS_EXCLUSIVE || join_company(t, g))
        index_add(&t->by_name, hasher_hash(t->hasher, terms->name), g);
    t->count++;
    timers_set(&t->timers, &g->timer, mono_add(now, terms->left));
    t->leases_by_length[g->longest_s]++;
    t->bytes += size_of(g);
    return g;
}

void table_renew(struct table *t, struct grant *g, struct mono_time now, unsigned ttl_ms)
{
    timers_set(&t->timers, &g->timer, mono_max(g->timer.at, mono_add(now, span_ms(ttl_ms))));
    if (lease_seconds(ttl_ms) > g->longest_s)
        set_longest(t, g, lease_seconds(ttl_ms));
}

void table_linger(struct table *t, struct grant *g)
{
    g->state = GRANT_LINGERING;
    set_longest(t, g, 0);
    timers_set(&t->timers, &g->timer, g->keep_until);
}

void table_remove(struct table *t, struct grant *g)
{
    LIST_EACH (c, &t->cursors, struct cursor, link)
        if (c->next == &g->link)
            c->next = g->link.previous;
    list_remove(&g->link);
    if (!g->share || table_find(t, grant_name(g)) == g) {
        uint64_t hash = hasher_hash(t->hasher, grant_name(g));
        struct grant *other = grant_next(g, g);
        index_remove(&t->by_name, hash, g);
        if (other)
            index_add(&t->by_name, hash, other);
    }
    if (g->share)
        leave_company(t, g);
    t->count--;
    timers_cancel(&t->timers, &g->timer);
    t->leases_by_length[g->longest_s]--;
    t->bytes -= size_of(g);
    free(g);
}

void table_note_unlock(struct table *t, uint64_t token)
{
    t->unlocked[t->unlock_count++ % UNLOCKS_REMEMBERED] = token;
}

bool table_was_unlocked(const struct table *t, uint64_t token)
{
    for (size_t i = 0; i < t->unlock_count && i < UNLOCKS_REMEMBERED; i++)
        if (t->unlocked[i] == token)
            return true;
    return false;
}

unsigned table_longest_lease(const struct table *t)
{
    unsigned longest_s = CEILING_MAX_S;
    while (longest_s > 0 && t->leases_by_length[longest_s] == 0)
        longest_s--;
    return longest_s;
}

void cursor_open(struct table *t, struct cursor *c)
{
    c->next = t->grants.previous;
    list_insert_before(&t->cursors, &c->link);
}

struct grant *cursor_next(struct table *t, struct cursor *c)
{
    if (c->next == &t->grants)
        return NULL;
    struct grant *g = CONTAINER_OF(c->next, struct grant, link);
    c->next = g->link.previous;
    return g;
}

void cursor_close(struct cursor *c)
{
    list_remove(&c->link);
}
