#include "lock/contests.h"

#include <stdlib.h>

#include "base/memory.h"
#include "wire/limits.h"

struct entry {
    struct contest contest;
    struct list link, due;
    struct list entrants; /* By stamp. */
    bool announced;       /* The coordinator has been told of this win. */
    uint64_t held_token;  /* Of the grant that the win led to, or 0. */
    struct timer timer;
    uint64_t hash;
    struct bytes name;
    uint64_t storage[]; /* The algorithm's state, and then the name. */
};

static struct host *host_of(const struct contests *all)
{
    return all->ledger->links->host;
}

static struct entry *entry_of(struct contest *c)
{
    return CONTAINER_OF(c, struct entry, contest);
}

void contests_init(struct contests *all, struct ledger *ledger,
                   void (*on_win)(struct contests *, struct entrant *))
{
    *all = (struct contests){.ledger = ledger, .on_win = on_win};
    all->algorithm = mutex_find(host_of(all)->settings.mutex);
    BATON_ASSERT(all->algorithm);
    list_init(&all->entries);
    list_init(&all->due);
}

void contests_clear(struct contests *all)
{
    LIST_EACH (e, &all->entries, struct entry, link) {
        LIST_EACH (who, &e->entrants, struct entrant, link)
            who->entry = NULL;
        free(e);
    }
    index_free(&all->by_name);
    timers_free(&all->timers);
    buffer_free(&all->to_self);
    list_init(&all->entries);
    list_init(&all->due);
}

static struct entry *find(const struct contests *all, struct bytes name)
{
    if (all->by_name.count == 0)
        return NULL;
    uint64_t hash = hasher_hash(&all->ledger->book.hasher, name);
    struct entry *e;
    for (size_t probe = 0; (e = index_next(&all->by_name, hash, &probe));)
        if (bytes_equal(e->name, name))
            break;
    return e;
}

static struct entry *find_or_add(struct contests *all, struct bytes name)
{
    struct entry *e = find(all, name);
    if (e)
        return e;
    const struct view *view = &all->ledger->views->view;
    size_t state_size = all->algorithm->state_size;
    e = mem_resize(NULL, 1, sizeof *e + state_size + name.size);
    *e = (struct entry){
        .contest = {.all = all,
                    .self = links_self(all->ledger->links),
                    .coordinator = view->coordinator,
                    .members = view->members,
                    .state = e->storage},
        .hash = hasher_hash(&all->ledger->book.hasher, name),
    };
    memset(e->storage, 0, state_size);
    e->name =
        (struct bytes){memcpy((char *)e->storage + state_size, name.data, name.size), name.size};
    list_init(&e->entrants);
    list_init(&e->due);
    list_insert_before(&all->entries, &e->link);
    index_add(&all->by_name, e->hash, e);
    return e;
}

/* Changes are acted on later in the turn, because they are found in the middle of other work. */
static void touch(struct entry *e)
{
    if (list_empty(&e->due))
        list_insert_before(&e->contest.all->due, &e->due);
}

uint64_t contest_new_stamp(struct contest *c)
{
    return lamport_tick(&host_of(c->all)->lamport);
}

void contest_win(struct contest *c)
{
    c->inside = true;
    touch(entry_of(c));
}

void contest_back_off(struct contest *c, struct span most)
{
    struct host *host = host_of(c->all);
    struct span delay = {rng_between(&host->rng, 1, most.ns)};
    timers_set(&c->all->timers, &entry_of(c)->timer, host_after(host, delay));
}

void contest_send(struct contest *c, node_set to, struct mutex_message m)
{
    struct buffer *body = ledger_compose(c->all->ledger);
    put_bytes(body, entry_of(c)->name);
    put_number(body, m.first);
    put_number(body, m.second);
    links_send(c->all->ledger->links, to, m.kind);
    if (set_has(to, c->self))
        message_put(&c->all->to_self, m.kind, 0, buffer_bytes(body));
}

/* A resend gets the stamp that it had, and so keeps its place. */
static uint64_t stamp_for(struct contests *all, struct bytes name, struct bytes id)
{
    const struct queues *queues = &all->ledger->book.queues;
    const struct place *p = queues_find_place(queues, queues_find(queues, name), id);
    return p && p->standing.stamp ? p->standing.stamp : lamport_tick(&host_of(all)->lamport);
}

void contests_enter(struct contests *all, struct entrant *who, struct bytes name, struct bytes id)
{
    if (who->entry)
        return;
    if (!who->stamp)
        who->stamp = stamp_for(all, name, id);
    struct entry *e = who->entry = find_or_add(all, name);
    struct list *before = &e->entrants;
    while (before->previous != &e->entrants &&
           CONTAINER_OF(before->previous, struct entrant, link)->stamp > who->stamp)
        before = before->previous;
    list_insert_before(before, &who->link);
    touch(e);
}

void contests_leave(struct contests *all, struct entrant *who, struct bytes id)
{
    struct entry *e = who->entry;
    if (!e)
        return;
    if (e->announced && who->stamp == e->contest.stamp) {
        /* The grant's record came before its reply. */
        const struct table *table = &all->ledger->book.table;
        const struct grant *g = table_find_id(table, table_find(table, e->name), id);
        e->held_token = g ? g->token : 0;
        e->announced = g != NULL;
    }
    list_remove(&who->link);
    who->entry = NULL;
    touch(e);
}

void contests_on_change(struct contests *all, struct bytes name)
{
    struct entry *e = find(all, name);
    if (e && e->held_token)
        touch(e);
}

static struct entrant *oldest(struct entry *e)
{
    return list_empty(&e->entrants) ? NULL : CONTAINER_OF(e->entrants.next, struct entrant, link);
}

/* Brings the algorithm into line with this node's requests and grants. */
static void review(struct contests *all, struct entry *e)
{
    struct contest *c = &e->contest;
    const struct table *table = &all->ledger->book.table;
    if (e->held_token && table_find_token(table, table_find(table, e->name), e->held_token))
        return;

    struct entrant *next = oldest(e);
    uint64_t stamp = next ? next->stamp : 0, last = c->stamp;
    if (stamp != last || e->held_token) {
        bool was_inside = c->inside;
        c->stamp = stamp;
        c->inside = e->announced = false;
        e->held_token = 0;
        if (last)
            (was_inside ? all->algorithm->release : all->algorithm->cancel)(c);
        if (stamp)
            all->algorithm->request(c);
    }
    if (c->inside && !e->announced) {
        e->announced = true;
        all->on_win(all, next);
    }
}

static void forget_if_idle(struct contests *all, struct entry *e)
{
    if (e->contest.stamp || !list_empty(&e->due) || !all->algorithm->is_idle(&e->contest))
        return;
    timers_cancel(&all->timers, &e->timer);
    index_remove(&all->by_name, e->hash, e);
    list_remove(&e->link);
    free(e);
}

void contests_on_message(struct contests *all, int from, struct message *m)
{
    const struct views *views = all->ledger->views;
    uint64_t epoch = take_number(&m->body);
    struct bytes name = take_bytes(&m->body, LOCK_NAME_MAX);
    struct mutex_message message = {.kind = m->kind, .first = take_number(&m->body)};
    message.second = take_number(&m->body);
    if (m->body.failed || epoch != views->view.epoch || !views->member || !contests_are_held(all))
        return;
    struct entry *e = find_or_add(all, name);
    if (!list_empty(&e->due))
        review(all, e);
    all->algorithm->on_message(&e->contest, from, message);
    forget_if_idle(all, e);
}

static void read_own_messages(struct contests *all)
{
    struct buffer batch = all->to_self;
    all->to_self = (struct buffer){0};
    struct message m;
    for (struct bytes rest = buffer_bytes(&batch); message_take(&rest, PEER_MESSAGE_MAX, &m);)
        contests_on_message(all, links_self(all->ledger->links), &m);
    buffer_free(&batch);
}

void contests_turn(struct contests *all)
{
    for (struct timer *due; (due = timers_due(&all->timers, host_of(all)->now));) {
        struct entry *e = CONTAINER_OF(due, struct entry, timer);
        timers_cancel(&all->timers, due);
        all->algorithm->on_timer(&e->contest);
    }
    while (all->to_self.size > 0 || !list_empty(&all->due)) {
        if (list_empty(&all->due)) {
            read_own_messages(all);
            continue;
        }
        struct entry *e = CONTAINER_OF(all->due.next, struct entry, due);
        list_remove(&e->due);
        review(all, e);
        forget_if_idle(all, e);
    }
}

struct mono_time contests_deadline(const struct contests *all)
{
    bool due = all->to_self.size > 0 || !list_empty(&all->due);
    return due ? host_of(all)->now : timers_next(&all->timers);
}
