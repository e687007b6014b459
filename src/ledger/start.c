/* Starting a view: finding a book that has every grant ever confirmed, or waiting them all out. */
#include <inttypes.h>

#include "base/text.h"
#include "ledger/ledger.h"

static struct report own_report(const struct ledger *l)
{
    return (struct report){l->vouched, !l->book.partial, l->book.at};
}

static void send_report(struct ledger *l, enum message_kind kind)
{
    struct report report = own_report(l);
    struct buffer *body = ledger_compose(l);
    put_number(body, report.vouched);
    put_number(body, report.whole);
    put_number(body, report.at.epoch);
    put_number(body, report.at.offset);
    links_send(l->links, set_of(l->source), kind);
}

void ledger_report(struct ledger *l)
{
    if (l->phase == LEDGER_FOLLOWING) {
        send_report(l, MSG_REPORT);
        return;
    }
    l->feeds[links_self(l->links)] = (struct feed){.state = FEED_REPORTED, .report = own_report(l)};
    ledger_continue_start(l);
}

/* The member whose book is current, or NO_NODE.
 *
 * A member of view v has every record confirmed in v. Any later view was never active if one of its
 * members is here, in the same incarnation, and never vouched for it. A book that a node only
 * followed from outside a view proves nothing: the coordinator did not wait for it. */
static int find_current(const struct ledger *l)
{
    node_set members = l->views->view.members;
    uint64_t newest = 0;
    NODE_SET_EACH (slot, members)
        if (l->feeds[slot].report.vouched > newest)
            newest = l->feeds[slot].report.vouched;
    if (newest == 0 || !decree_witnessed_since(&l->views->consensus->decree, newest))
        return NO_NODE;

    int best = NO_NODE;
    NODE_SET_EACH (slot, members) {
        const struct report *r = &l->feeds[slot].report;
        if (r->vouched != newest || !r->whole || r->at.epoch != newest)
            continue;
        if (best == NO_NODE ||
            r->at.offset + (slot == links_self(l->links)) > l->feeds[best].report.at.offset)
            best = slot;
    }
    return best;
}

static void spread(struct ledger *l, struct span quarantine)
{
    book_open_epoch(&l->book, l->views->view.epoch, quarantine);
    l->vouched = l->views->view.epoch;
    l->phase = LEDGER_SPREADING;
    l->source = NO_NODE;
    l->sent = l->book.at.offset;
    NODE_SET_EACH (slot, l->views->view.members & ~set_of(links_self(l->links)))
        ledger_supply(l, slot);
}

static void start_empty(struct ledger *l)
{
    struct span ceiling = span_ms(l->views->consensus->decree.ceiling_s * 1000);
    if (ceiling.ns > 0)
        host_log(l->links->host,
                 "quarantine for %s: too many nodes restarted to know which locks are held, so "
                 "none is granted until every earlier lease has run out",
                 text_show_span(ceiling).text);
    book_clear(&l->book);
    spread(l, ceiling);
}

void ledger_continue_start(struct ledger *l)
{
    if (views_broken(l->views))
        return;
    NODE_SET_EACH (slot, l->views->view.members)
        if (l->feeds[slot].state != FEED_REPORTED)
            return;

    int current = l->phase == LEDGER_PULLING ? links_self(l->links) : find_current(l);
    if (current == NO_NODE) {
        start_empty(l);
    } else if (current == links_self(l->links)) {
        spread(l, book_quarantine_left(&l->book));
    } else {
        l->phase = LEDGER_PULLING;
        l->source = current;
        send_report(l, MSG_PULL);
    }
}

void ledger_on_report(struct ledger *l, int from, struct message *m)
{
    struct report report = {.vouched = take_number(&m->body)};
    report.whole = take_flag(&m->body);
    report.at.epoch = take_number(&m->body);
    report.at.offset = take_number(&m->body);
    bool pulled = m->kind == MSG_PULL;
    bool expected = pulled ? from == l->source && l->views->member : views_coordinating(l->views);
    if (m->body.failed || !expected || l->feeds[from].state != FEED_NONE)
        return;

    l->feeds[from] = (struct feed){.state = FEED_REPORTED, .report = report};
    if (pulled)
        ledger_supply(l, from);
    else if (l->phase == LEDGER_GATHERING)
        ledger_continue_start(l);
}
