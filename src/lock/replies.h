/* The coordinator's replies, held until every member has acknowledged what they rest on. A refusal
 * waits too: a coordinator that has been replaced must not say "busy" or "lost". */
#pragma once

#include "ledger/ledger.h"
#include "lock/op.h"

/* An empty reply means that the request was abandoned. */
typedef void reply_handler(void *context, uint64_t number, struct bytes reply);

struct replies {
    struct ledger *ledger;
    reply_handler *deliver; /* For this node's own clients. */
    void *context;
    struct buffer text, held;
};

void replies_free(struct replies *r);

/* Put RESP in the buffer that replies_compose() returns, then hold it for the job. */
static inline struct buffer *replies_compose(struct replies *r)
{
    r->text.size = 0;
    return &r->text;
}

void replies_hold(struct replies *r, const struct job *job);

void reply_int(struct replies *r, const struct job *job, int64_t number);
void reply_busy(struct replies *r, const struct job *job);
/* No reply: the client's connection is closed. */
void reply_abandoned(struct replies *r, const struct job *job);
void reply_error(struct replies *r, const struct job *job, const char *text);
/* The reply to a LOCK, or to a RENEW, whose lease of `ttl_ms` starts now. */
void reply_lease(struct replies *r, const struct job *job, uint64_t token, unsigned ttl_ms);

/* Sends those that the ledger has confirmed. */
void replies_release(struct replies *r);

/* At the end of a view. Each node then repeats its unanswered requests. */
static inline void replies_discard(struct replies *r)
{
    r->held.size = 0;
}
