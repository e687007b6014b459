#include "node/meter.h"

#include <stdio.h>

const char *const METERED_NAMES[] = {"lock", "lock_wait", "renew", "unlock", "watch", "other"};
const char *const RESULT_NAMES[] = {"ok",       "busy",       "abandoned", "lost", "deadlock",
                                    "noquorum", "quarantine", "limit",     "err"};
const int64_t METER_BOUNDS_US[] = {25,       50,        100,       250,     500,     1000,
                                   2500,     5000,      10000,     25000,   50000,   100000,
                                   250000,   500000,    1000000,   2500000, 5000000, 10000000,
                                   60000000, 600000000, 3600000000};

enum metered meter_classify(const struct op *op)
{
    bool waits = op->wait.ns > 0;
    switch (op->kind) {
    case OP_LOCK:
        return waits ? METERED_LOCK_WAIT : METERED_LOCK;
    case OP_RENEW:
        return METERED_RENEW;
    case OP_UNLOCK:
        return METERED_UNLOCK;
    default:
        return waits ? METERED_WATCH : METERED_OTHER;
    }
}

static enum result result_of_error(struct bytes text)
{
    const char *space = memchr(text.data, ' ', text.size);
    struct bytes word = {text.data, space ? (size_t)(space - text.data) : text.size};
    enum result result = RESULT_LOST;
    while (result < RESULT_ERR && !bytes_is_word(word, RESULT_NAMES[result]))
        result++;
    return result;
}

/* Looks at two bytes of a good reply, since every request comes this way. */
static enum result result_of(struct bytes reply)
{
    if (reply.size < 2)
        return RESULT_ABANDONED;
    if (reply.data[0] == '-')
        return result_of_error(bytes_skip(reply, 1));
    bool nil = reply.data[0] == '_' || reply.data[1] == '-';
    return nil ? RESULT_BUSY : RESULT_OK;
}

void meter_on_answer(struct meter *m, enum metered kind, struct span took, struct bytes reply)
{
    struct request_counts *c = &m->requests[kind];
    size_t bucket = 0;
    while (bucket < METER_BOUNDS && took.ns > METER_BOUNDS_US[bucket] * NS_PER_US)
        bucket++;
    c->buckets[bucket]++;
    c->total_ns += (double)took.ns;
    c->results[result_of(reply)]++;
}

void meter_on_view(struct meter *m, const struct views *v)
{
    struct past_view *past = &m->views[m->view_count++ % VIEWS_REMEMBERED];
    past->epoch = v->view.epoch;
    past->at = v->links->host->now;
    past->members = roster_list(v->links->roster, v->view.members);
    snprintf(past->coordinator, sizeof past->coordinator, "%s",
             links_name(v->links, v->view.coordinator));
    memcpy(past->reason, v->consensus->decree.reason, sizeof past->reason);
}

void meter_put_views(struct buffer *out, const struct meter *m, struct mono_time now)
{
    size_t count = m->view_count < VIEWS_REMEMBERED ? m->view_count : VIEWS_REMEMBERED;
    resp_put_array(out, count);
    for (size_t i = 1; i <= count; i++) {
        const struct past_view *past = &m->views[(m->view_count - i) % VIEWS_REMEMBERED];
        resp_put_map(out, RESP3, 5);
        resp_put_int_field(out, "epoch", (int64_t)past->epoch);
        resp_put_int_field(out, "age_ms", span_to_ms(mono_since(now, past->at)));
        resp_put_text_field(out, "coordinator", past->coordinator);
        resp_put_text_field(out, "members", past->members.text);
        resp_put_text_field(out, "reason", past->reason);
    }
}
