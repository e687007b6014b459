/* A client's command on a lock, as it travels from the client's node to the coordinator. */
#pragma once

#include "base/codec.h"
#include "base/units.h"
#include "ledger/details.h"
#include "wire/resp.h"

enum op_kind {
    OP_LOCK,
    OP_RENEW,
    OP_UNLOCK,
    OP_CHECK,
    OP_HOLDERS,
    OP_LOCKS, /* `name` is the prefix, and `token` the cursor. */
    OP_CANCEL,
    OP_REVOKE,
    OP_WAITS, /* From the status page, not a client. `name` may be empty. */
    /* These two are about an earlier request, whose number is in `token`. They get no reply. */
    OP_ABANDON, /* Its client has gone. */
    OP_TURN,    /* Its node has won under a distributed algorithm. */
    OP_KINDS
};

struct op {
    enum op_kind kind;
    enum resp_version version; /* Of the reply. */
    bool follows;              /* It must not overtake a request that is being held back. */
    bool named;                /* The client chose `id`. */
    bool preempts;             /* It revokes lighter holders. */
    struct bytes name, id;
    struct details details;
    struct bytes encoded_details; /* Filled by op_take(). */
    unsigned slots;
    uint64_t token;
    unsigned ttl_ms; /* For RENEW, 0 means the grant's own. */
    unsigned at_least_ms;
    struct span wait;
};

/* A LOCK without an id gets one from its node, so that the node can repeat it after a failover. So
 * does any other request that may wait. */
struct node_made_id {
    uint64_t incarnation_le, number_le;
};

void op_put(struct buffer *out, const struct op *op);
/* The op's bytes point into the input. */
void op_take(struct reader *in, struct op *op);

/* An op at the coordinator, with whom to answer. */
struct job {
    int origin;
    uint64_t link_serial; /* The reply is for this link only. */
    uint64_t number;
    uint64_t stamp;           /* Lamport time, under a distributed algorithm. */
    bool repeated;            /* An earlier coordinator may have carried it out. */
    struct mono_time arrived; /* At its origin, or later. */
    struct op op;
    struct bytes encoded;
};

/* A copy that owns its bytes. Release it with free(). */
struct job *job_keep(const struct job *job);

/* Whether `notice`, an OP_ABANDON or an OP_TURN, is about `job`, which may be NULL. */
static inline bool job_is_about(const struct job *notice, const struct job *job)
{
    return job && job->origin == notice->origin && job->number == notice->op.token;
}

static inline struct mono_time job_deadline(const struct job *job)
{
    return mono_add(job->arrived, job->op.wait);
}
