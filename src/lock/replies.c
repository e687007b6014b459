#include "lock/replies.h"

enum { HELD_KEPT = 256 * 1024 };

struct envelope {
    uint64_t barrier, number, link_serial;
    int origin;
    unsigned size;
};

void replies_free(struct replies *r)
{
    buffer_free(&r->text);
    buffer_free(&r->held);
}

void replies_hold(struct replies *r, const struct job *job)
{
    struct envelope envelope = {ledger_barrier(r->ledger), job->number, job->link_serial,
                                job->origin, (unsigned)r->text.size};
    buffer_append(&r->held, &envelope, sizeof envelope);
    buffer_append(&r->held, r->text.data, r->text.size);
}

void reply_int(struct replies *r, const struct job *job, int64_t number)
{
    resp_put_int(replies_compose(r), number);
    replies_hold(r, job);
}

void reply_busy(struct replies *r, const struct job *job)
{
    resp_put_nil(replies_compose(r), job->op.version);
    replies_hold(r, job);
}

void reply_abandoned(struct replies *r, const struct job *job)
{
    replies_compose(r);
    replies_hold(r, job);
}

void reply_error(struct replies *r, const struct job *job, const char *text)
{
    resp_put_error(replies_compose(r), "%s", text);
    replies_hold(r, job);
}

void reply_lease(struct replies *r, const struct job *job, uint64_t token, unsigned ttl_ms)
{
    /* The client counts from when it sent the request, on a clock that may be 1% slow. */
    struct span queued = mono_since(r->ledger->links->host->now, job->arrived);
    int64_t valid_ms = (span_to_ms(queued) + ttl_ms) * 100 / 101;

    struct buffer *out = replies_compose(r);
    if (job->op.kind == OP_LOCK) {
        resp_put_array(out, 2);
        resp_put_int(out, (int64_t)token);
    }
    resp_put_int(out, valid_ms);
    replies_hold(r, job);
}

static void send(struct replies *r, const struct envelope *envelope, struct bytes text)
{
    struct links *links = r->ledger->links;
    if (envelope->origin == links_self(links)) {
        r->deliver(r->context, envelope->number, text);
    } else if (envelope->link_serial == links->to[envelope->origin].serial) {
        struct buffer *body = ledger_compose(r->ledger);
        put_number(body, envelope->number);
        put_bytes(body, text);
        links_send(links, set_of(envelope->origin), MSG_REPLY);
    }
}

void replies_release(struct replies *r)
{
    size_t done = 0;
    for (struct envelope envelope; done < r->held.size; done += sizeof envelope + envelope.size) {
        memcpy(&envelope, r->held.data + done, sizeof envelope);
        if (envelope.barrier > r->ledger->confirmed)
            break;
        send(r, &envelope, (struct bytes){r->held.data + done + sizeof envelope, envelope.size});
    }
    buffer_consume(&r->held, done);
    if (r->held.size == 0 && r->held.capacity > HELD_KEPT)
        buffer_free(&r->held);
}
