#include "lock/op.h"

#include "base/memory.h"
#include "wire/limits.h"

enum { FLAG_RESP3 = 1, FLAG_FOLLOWS = 2, FLAG_NAMED = 4, FLAG_PREEMPTS = 8 };

void op_put(struct buffer *out, const struct op *op)
{
    put_number(out, op->kind);
    put_number(out, (op->version == RESP3 ? FLAG_RESP3 : 0) | (op->follows ? FLAG_FOLLOWS : 0) |
                        (op->named ? FLAG_NAMED : 0) | (op->preempts ? FLAG_PREEMPTS : 0));
    put_bytes(out, op->name);
    put_bytes(out, op->id);
    put_number(out, op->token);
    put_number(out, op->ttl_ms);
    put_number(out, (uint64_t)op->wait.ns);
    if (op->kind != OP_LOCK)
        return;
    put_number(out, op->at_least_ms);
    put_number(out, op->slots);
    details_put(out, &op->details);
}

void op_take(struct reader *in, struct op *op)
{
    *op = (struct op){.kind = (enum op_kind)take_at_most(in, OP_KINDS - 1)};
    uint64_t flags = take_number(in);
    op->version = flags & FLAG_RESP3 ? RESP3 : RESP2;
    op->follows = flags & FLAG_FOLLOWS;
    op->named = flags & FLAG_NAMED;
    op->preempts = flags & FLAG_PREEMPTS;
    op->name = take_bytes(in, LOCK_NAME_MAX);
    op->id = take_bytes(in, LOCK_ID_MAX);
    op->token = take_number(in);
    op->ttl_ms = (unsigned)take_at_most(in, TTL_MAX_MS);
    op->wait.ns = (int64_t)take_at_most(in, INT64_MAX);
    if (op->kind != OP_LOCK)
        return;
    op->at_least_ms = (unsigned)take_at_most(in, AT_LEAST_MAX_MS);
    op->slots = (unsigned)take_at_most(in, SLOTS_SHARED);
    op->encoded_details = in->rest;
    details_take(in, &op->details);
    if (op->ttl_ms < TTL_MIN_MS || (!op->named && op->id.size != sizeof(struct node_made_id)))
        reader_fail(in);
}

struct job *job_keep(const struct job *job)
{
    struct job *copy = mem_resize(NULL, 1, sizeof *copy + job->encoded.size);
    *copy = *job;
    copy->encoded.data = memcpy(copy + 1, job->encoded.data, job->encoded.size);
    op_take(&(struct reader){.rest = copy->encoded}, &copy->op);
    return copy;
}
