#include "client/holders.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "os/clock.h"
#include "wire/limits.h"
#include "wire/resp.h"

enum { LISTING_RESTARTS_MAX = 5 };

struct digits {
    char text[sizeof "-9223372036854775808"];
};

static struct digits digits_of(int64_t number)
{
    struct digits digits;
    snprintf(digits.text, sizeof digits.text, "%" PRId64, number);
    return digits;
}

static bool take(struct bytes *in, enum resp_kind kind, struct resp_item *item)
{
    return resp_take(in, item) == RESP_OK && item->kind == kind;
}

/* Within what a span can hold, whatever the server says. */
static struct span span_of(const struct resp_item *ms)
{
    return span_ms(ms->number > 0 && ms->number < INT64_MAX / NS_PER_MS ? ms->number : 0);
}

static bool is(struct bytes key, const char *name)
{
    return bytes_equal(key, bytes_of(name));
}

/* Takes a map's next key and value. The items of a value that is a list are left in `items`. */
static bool take_field(struct bytes *map, struct bytes *key, struct resp_item *value,
                       struct bytes *items)
{
    struct resp_item name;
    if (!take(map, RESP_STRING, &name) || resp_take(map, value) != RESP_OK)
        return false;
    *key = name.text;
    *items = *map;
    for (int64_t i = 0; value->kind == RESP_ARRAY && i < value->number; i++)
        if (resp_take_value(map, &(struct bytes){0}) != RESP_OK)
            return false;
    items->size -= map->size;
    return true;
}

static void read_number(struct claimant *c, struct bytes key, const struct resp_item *value)
{
    if (is(key, "token"))
        c->token = value->number;
    else if (is(key, "ttl_ms"))
        c->ttl = span_of(value);
    else if (is(key, "left_ms"))
        c->left = span_of(value);
    else if (is(key, "age_ms"))
        c->age = span_of(value);
    else if (is(key, "slots"))
        c->slots = value->number;
    else if (is(key, "weight"))
        c->weight = value->number;
    else if (is(key, "pid"))
        c->pid = value->number;
}

static void read_text(struct claimant *c, struct bytes key, struct bytes text)
{
    if (is(key, "state"))
        c->state = text;
    else if (is(key, "mode"))
        c->mode = text;
    else if (is(key, "value"))
        c->value = text;
    else if (is(key, "owner"))
        c->owner = text;
    else if (is(key, "host"))
        c->host = text;
    else if (is(key, "label"))
        c->label = text;
}

bool claimant_take(struct bytes *list, struct claimant *out)
{
    struct resp_item map, value;
    struct bytes key, items;
    *out = (struct claimant){0};
    if (!take(list, RESP_ARRAY, &map))
        return false;
    for (int64_t i = 0; i < map.number; i += 2) {
        if (!take_field(list, &key, &value, &items))
            return false;
        if (value.kind == RESP_INT)
            read_number(out, key, &value);
        else if (value.kind == RESP_STRING)
            read_text(out, key, value.text);
    }
    return true;
}

struct claimant holders_newest(struct bytes holders)
{
    struct claimant newest = {0};
    for (struct claimant holder; claimant_take(&holders, &holder);) {
        if (holder.token > newest.token)
            newest = holder;
    }
    return newest;
}

static enum client_result strange_reply(struct client *c)
{
    return client_fail(c, CLIENT_REFUSED, "the server's reply makes no sense; is it a baton node?");
}

/* Gives the reply's first item, which must be of `kind`, and what follows it. */
static enum client_result ask(struct client *c, const struct call *call, struct interrupt interrupt,
                              enum resp_kind kind, struct resp_item *first, struct bytes *rest)
{
    struct reply reply;
    client_begin(c, call);
    enum client_result result = client_await(c, interrupt, &reply);
    if (result != CLIENT_OK)
        return result;
    *rest = reply.value;
    return take(rest, kind, first) ? CLIENT_OK : strange_reply(c);
}

static struct call call_of(const struct bytes *words, size_t count, struct span patience)
{
    return (struct call){
        .words = words, .word_count = count, .deadline = mono_add(os_now(), patience)};
}

enum client_result holders_get(struct client *c, struct bytes name, struct span patience,
                               struct bytes *holders)
{
    const struct bytes words[] = {bytes_of("HOLDERS"), name};
    struct call call = call_of(words, COUNT_OF(words), patience);
    return ask(c, &call, NO_INTERRUPT, RESP_ARRAY, &(struct resp_item){0}, holders);
}

enum client_result holders_watch(struct client *c, struct bytes name, int64_t known,
                                 struct span wait, struct interrupt interrupt,
                                 struct bytes *holders)
{
    struct digits token = digits_of(known);
    const struct bytes words[] = {bytes_of("HOLDERS"), name, bytes_of("UNLESS"),
                                  bytes_of(token.text)};
    struct call call = call_of(words, COUNT_OF(words), wait);
    call.queues = true;
    call.wait_until = call.deadline;
    call.deadline = mono_add(call.wait_until, span_ms(FAILOVER_WAIT_MS));
    return ask(c, &call, interrupt, RESP_ARRAY, &(struct resp_item){0}, holders);
}

enum client_result holders_revoke(struct client *c, struct bytes name, int64_t token,
                                  int64_t *count)
{
    struct digits digits = digits_of(token);
    const struct bytes words[] = {bytes_of("REVOKE"), name, bytes_of("TOKEN"),
                                  bytes_of(digits.text)};
    struct call call = call_of(words, token ? 4 : 2, span_ms(FAILOVER_WAIT_MS));
    struct resp_item item = {0};
    enum client_result result = ask(c, &call, NO_INTERRUPT, RESP_INT, &item, &(struct bytes){0});
    *count = item.number;
    return result;
}

static bool take_lock(struct bytes *list, struct listed_lock *lock)
{
    struct resp_item map, value;
    struct bytes key, items;
    *lock = (struct listed_lock){.whole = *list};
    if (!take(list, RESP_ARRAY, &map))
        return false;
    for (int64_t i = 0; i < map.number; i += 2) {
        if (!take_field(list, &key, &value, &items))
            return false;
        if (is(key, "name"))
            lock->name = value.text;
        else if (is(key, "holders"))
            lock->holders = items;
        else if (is(key, "waiters"))
            lock->waiters = items;
        else if (is(key, "waiting"))
            lock->waiting = value.number;
    }
    lock->whole.size -= list->size;
    return true;
}

/* Moves `cursor` on, to 0 after the last page. */
static enum client_result list_page(struct client *c, struct bytes prefix, int64_t *cursor,
                                    lock_visitor *visit, void *context)
{
    struct digits digits = digits_of(*cursor);
    const struct bytes words[] = {bytes_of("LOCKS"), prefix, bytes_of("CURSOR"),
                                  bytes_of(digits.text)};
    struct call call = call_of(words, COUNT_OF(words), span_ms(FAILOVER_WAIT_MS));
    struct resp_item item;
    struct bytes rest;
    enum client_result result = ask(c, &call, NO_INTERRUPT, RESP_ARRAY, &item, &rest);
    if (result != CLIENT_OK)
        return result;
    if (!take(&rest, RESP_STRING, &item) || !text_to_int(item.text, cursor) ||
        !take(&rest, RESP_ARRAY, &item))
        return strange_reply(c);
    for (struct listed_lock lock; take_lock(&rest, &lock);)
        visit(context, &lock);
    return CLIENT_OK;
}

enum client_result locks_list(struct client *c, struct bytes prefix, lock_visitor *visit,
                              void *context)
{
    int64_t cursor = 0;
    for (int restarts = 0;;) {
        enum client_result result = list_page(c, prefix, &cursor, visit, context);
        if (result == CLIENT_REFUSED && cursor != 0 && restarts++ < LISTING_RESTARTS_MAX) {
            cursor = 0; /* It was the last coordinator's. */
            visit(context, NULL);
        } else if (result != CLIENT_OK || cursor == 0) {
            return result;
        }
    }
}
