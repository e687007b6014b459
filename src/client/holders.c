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

static void read_field(struct claimant *c, struct bytes key, const struct resp_item *value)
{
    const struct {
        struct bytes key;
        int64_t *number;
        struct span *span;
        struct bytes *text;
    } fields[] = {
        {bytes_of("token"), .number = &c->token}, {bytes_of("ttl_ms"), .span = &c->ttl},
        {bytes_of("left_ms"), .span = &c->left},  {bytes_of("state"), .text = &c->state},
        {bytes_of("age_ms"), .span = &c->age},    {bytes_of("mode"), .text = &c->mode},
        {bytes_of("slots"), .number = &c->slots}, {bytes_of("weight"), .number = &c->weight},
        {bytes_of("value"), .text = &c->value},   {bytes_of("owner"), .text = &c->owner},
        {bytes_of("host"), .text = &c->host},     {bytes_of("pid"), .number = &c->pid},
        {bytes_of("label"), .text = &c->label},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!bytes_equal(key, fields[i].key))
            continue;
        if (fields[i].number && value->kind == RESP_INT)
            *fields[i].number = value->number;
        if (fields[i].span && value->kind == RESP_INT)
            *fields[i].span = span_of(value);
        if (fields[i].text && value->kind == RESP_STRING)
            *fields[i].text = value->text;
        return;
    }
}

bool claimant_take(struct bytes *list, struct claimant *out)
{
    struct resp_item map, key, item;
    struct bytes value;
    *out = (struct claimant){0};
    if (!take(list, RESP_ARRAY, &map))
        return false;
    for (int64_t i = 0; i < map.number; i += 2) {
        if (!take(list, RESP_STRING, &key) || resp_take_value(list, &value) != RESP_OK)
            return false;
        resp_take(&value, &item);
        read_field(out, key.text, &item);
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

/* Moves `cursor` on, to 0 after the last page. */
static enum client_result list_page(struct client *c, struct bytes prefix, int64_t *cursor,
                                    lock_visitor *visit, void *context)
{
    struct digits digits = digits_of(*cursor);
    const struct bytes words[] = {bytes_of("LOCKS"), prefix, bytes_of("CURSOR"),
                                  bytes_of(digits.text)};
    struct call call = call_of(words, COUNT_OF(words), span_ms(FAILOVER_WAIT_MS));
    struct resp_item item;
    struct bytes rest, map;
    enum client_result result = ask(c, &call, NO_INTERRUPT, RESP_ARRAY, &item, &rest);
    if (result != CLIENT_OK)
        return result;
    if (!take(&rest, RESP_STRING, &item) || !text_to_int(item.text, cursor) ||
        !take(&rest, RESP_ARRAY, &item))
        return strange_reply(c);
    while (resp_take_value(&rest, &map) == RESP_OK) {
        struct listed_lock lock = {.name = report_text(map, "name"),
                                   .holders = report_items(map, "holders"),
                                   .waiters = report_items(map, "waiters"),
                                   .waiting = report_number(map, "waiting"),
                                   .whole = map};
        visit(context, &lock);
    }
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
