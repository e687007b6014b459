#include "ledger/ledger.h"

enum { LAZY_MS = 10 };

void ledger_init(struct ledger *l, struct views *views)
{
    *l = (struct ledger){
        .views = views, .links = views->links, .source = NO_NODE, .send_at = MONO_NEVER};
    book_init(&l->book, views->links->host);
}

static void end_feed(struct ledger *l, int slot)
{
    if (l->feeds[slot].state == FEED_COPYING)
        cursor_close(&l->feeds[slot].cursor);
    l->feeds[slot].state = FEED_NONE;
    l->fed &= ~set_of(slot);
    l->synced &= ~set_of(slot);
}

void ledger_free(struct ledger *l)
{
    NODE_SET_EACH (slot, l->fed)
        end_feed(l, slot);
    book_clear(&l->book);
}

struct buffer *ledger_compose(struct ledger *l)
{
    struct buffer *body = links_compose(l->links);
    put_number(body, l->views->view.epoch);
    return body;
}

/* The members whose acknowledgements the coordinator needs. */
static node_set other_members(const struct ledger *l)
{
    return l->views->view.members & ~set_of(links_self(l->links));
}

static uint64_t lowest_acknowledged(const struct ledger *l, node_set nodes)
{
    uint64_t lowest = l->sent;
    NODE_SET_EACH (slot, nodes)
        if (l->feeds[slot].acknowledged < lowest)
            lowest = l->feeds[slot].acknowledged;
    return lowest;
}

static void send_records(struct ledger *l, node_set to, struct bytes records)
{
    struct buffer *body = ledger_compose(l);
    put_number(body, l->book.at.offset - records.size);
    put_number(body, l->book.at.offset - l->book.tail.size);
    buffer_append(body, records.data, records.size);
    links_send(l->links, to, MSG_RECORDS);
}

static void confirm(struct ledger *l)
{
    if (l->phase == LEDGER_SPREADING && set_covers(l->synced, other_members(l)))
        l->phase = LEDGER_ACTIVE;
    if (!ledger_serving(l))
        return;
    l->confirmed = lowest_acknowledged(l, other_members(l));
    book_trim(&l->book, lowest_acknowledged(l, l->fed));
}

static void send_unsent(struct ledger *l)
{
    struct bytes tail = buffer_bytes(&l->book.tail);
    size_t unsent = l->book.at.offset - l->sent;
    l->send_at = MONO_NEVER;
    if (unsent == 0)
        return;
    NODE_SET_EACH (slot, l->fed)
        if (l->feeds[slot].state == FEED_FOLLOWING && l->feeds[slot].acknowledged == l->sent)
            l->feeds[slot].owing = l->links->host->now;
    if (l->fed)
        send_records(l, l->fed, bytes_skip(tail, tail.size - unsent));
    l->sent = l->book.at.offset;
}

static void send_chunk(struct ledger *l, int to, bool first)
{
    struct feed *feed = &l->feeds[to];
    if (book_put_chunk(&l->book, &feed->cursor, first, ledger_compose(l))) {
        cursor_close(&feed->cursor);
        feed->state = FEED_FOLLOWING;
    }
    links_send(l->links, set_of(to), MSG_CHUNK);
}

/* Brings `to` up from what it reported: with the records that it lacks, or else with a copy. */
void ledger_supply(struct ledger *l, int to)
{
    struct feed *feed = &l->feeds[to];
    struct bytes records;
    send_unsent(l);
    l->fed |= set_of(to);
    feed->owing = l->links->host->now;
    if (feed->report.whole && book_records_since(&l->book, feed->report.at, &records)) {
        feed->state = FEED_FOLLOWING;
        feed->acknowledged = feed->report.at.offset;
        send_records(l, set_of(to), records);
    } else {
        feed->state = FEED_COPYING;
        feed->acknowledged = l->sent;
        cursor_open(&l->book.table, &feed->cursor);
        send_chunk(l, to, true);
    }
}

void ledger_on_view(struct ledger *l)
{
    NODE_SET_EACH (slot, EVERY_SLOT)
        end_feed(l, slot);
    bool coordinating = views_coordinating(l->views);
    l->phase = coordinating ? LEDGER_GATHERING : LEDGER_FOLLOWING;
    l->source = coordinating ? NO_NODE : l->views->view.coordinator;
    l->sent = l->book.at.offset;
    l->confirmed = 0;
    l->send_at = MONO_NEVER;
    l->ack_due = false;
    ledger_report(l);
}

void ledger_on_link_up(struct ledger *l, int slot)
{
    if (slot == l->source && !l->views->member)
        ledger_report(l);
}

void ledger_on_link_down(struct ledger *l, int slot)
{
    end_feed(l, slot);
    if (slot == l->source)
        l->ack_due = false;
}

static void on_records(struct ledger *l, struct reader *in)
{
    uint64_t offset = take_number(in), keep_from = take_number(in);
    if (offset != l->book.at.offset) /* A gap. Dropping the link ends the view. */
        reader_fail(in);
    book_replay(&l->book, in);
    book_trim(&l->book, keep_from);
}

static void on_supply(struct ledger *l, struct message *m)
{
    if (m->kind == MSG_RECORDS)
        on_records(l, &m->body);
    else
        book_take_chunk(&l->book, &m->body);
    if (m->body.failed)
        return;

    if (l->book.partial && m->kind == MSG_CHUNK) {
        ledger_compose(l);
        links_send(l->links, set_of(l->source), MSG_NEXT_CHUNK);
    } else if (l->phase == LEDGER_PULLING) {
        ledger_continue_start(l);
    } else if (!l->book.partial) {
        l->ack_due = true;
        if (l->views->member)
            l->vouched = l->views->view.epoch;
    }
}

static void on_answer(struct ledger *l, int from, struct message *m)
{
    struct feed *feed = &l->feeds[from];
    feed->owing = l->links->host->now;
    if (m->kind == MSG_NEXT_CHUNK && feed->state == FEED_COPYING) {
        send_unsent(l);
        feed->acknowledged = l->sent;
        send_chunk(l, from, false);
    } else if (m->kind == MSG_ACK && feed->state == FEED_FOLLOWING) {
        uint64_t offset = take_at_most(&m->body, l->sent);
        if (m->body.failed)
            return;
        feed->acknowledged = offset;
        l->synced |= set_of(from);
        confirm(l);
    }
}

void ledger_on_message(struct ledger *l, int from, struct message *m)
{
    if (take_number(&m->body) != l->views->view.epoch || set_has(views_broken(l->views), from))
        return;
    if (m->kind == MSG_REPORT || m->kind == MSG_PULL)
        ledger_on_report(l, from, m);
    else if (m->kind == MSG_ACK || m->kind == MSG_NEXT_CHUNK)
        on_answer(l, from, m);
    else if (from == l->source)
        on_supply(l, m);
}

void ledger_on_beat(struct ledger *l)
{
    struct host *host = l->links->host;
    NODE_SET_EACH (slot, l->phase >= LEDGER_SPREADING ? l->fed : 0) {
        const struct feed *feed = &l->feeds[slot];
        bool owes = !set_has(l->synced, slot) || feed->acknowledged < l->sent;
        if (owes && host_reached(host, mono_add(feed->owing, host_timeouts(host, 1))))
            links_drop(l->links, slot, "it has not acknowledged for the failure timeout");
    }
}

uint64_t ledger_barrier(struct ledger *l)
{
    /* Acknowledgements of what was sent earlier would not show that the view still stands. */
    if (l->book.at.offset == l->sent)
        book_mark(&l->book);
    l->send_at = l->links->host->now;
    return l->book.at.offset;
}

static void feed_newcomers(struct ledger *l)
{
    NODE_SET_EACH (slot, views_welcome(l->views) & ~l->fed)
        if (l->feeds[slot].state == FEED_REPORTED)
            ledger_supply(l, slot);
}

void ledger_flush(struct ledger *l)
{
    struct host *host = l->links->host;
    if (l->ack_due) {
        put_number(ledger_compose(l), l->book.at.offset);
        links_send(l->links, set_of(l->source), MSG_ACK);
        l->ack_due = false;
    }
    if (l->phase < LEDGER_SPREADING)
        return;
    if (ledger_serving(l) && (l->links->up & ~l->fed))
        feed_newcomers(l);
    if (host_reached(host, l->send_at))
        send_unsent(l);
    else if (l->book.at.offset > l->sent)
        l->send_at = mono_min(l->send_at, host_after(host, span_ms(LAZY_MS)));
    confirm(l);
}
