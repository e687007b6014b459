/* The client's node's side of every request: it passes the request to the coordinator, repeats it
 * to the next one after a failover, and gives up when there has been none for too long. */
#pragma once

#include "lock/arbiter.h"
#include "lock/contests.h"

/* Called once for each request, which is gone when it returns. The reply is RESP, or empty if the
 * request was abandoned. It must not call the desk. */
typedef void answer_handler(void *client, struct bytes reply);

struct request {
    struct list link;
    uint64_t number;
    struct mono_time received;
    struct mono_time patience; /* Until when it waits for a coordinator. */
    bool sent;                 /* At any time, to any coordinator. */
    bool abandoned;
    bool contends; /* It is a LOCK, under a distributed algorithm. */
    struct entrant entrant;
    struct buffer op;
    answer_handler *answer;
    void *client;
};

struct desk {
    struct views *views;
    struct arbiter *arbiter;
    struct contests contests;
    uint64_t member_epoch; /* The last view that this node was in. */
    struct list requests;  /* Oldest first. */
    struct index by_number;
    uint64_t last_number;
    struct list spares;
    size_t spare_count;
    struct buffer message;
    struct mono_time sweep_at;
};

void desk_init(struct desk *d, struct views *views, struct arbiter *arbiter);
void desk_free(struct desk *d);

/* The answer comes later, never from within this call. */
struct request *desk_submit(struct desk *d, const struct op *op, answer_handler *answer,
                            void *client);
/* Asks that it wait no longer. A LOCK's answer is then empty, unless it was decided already. */
void desk_abandon(struct desk *d, struct request *r);
/* The same, but there will be no answer. Other requests are still carried out. */
void desk_detach(struct desk *d, struct request *r);

/* Whether a request is under way, other than a LOCK that may be waiting in a queue. */
bool desk_expects_reply(const struct desk *d);

void desk_on_view(struct desk *d);
/* Call when the link to the coordinator comes up. */
void desk_repeat_all(struct desk *d);
/* A reply_handler. */
void desk_on_reply(void *desk, uint64_t number, struct bytes reply);
void desk_on_message(struct desk *d, int from, struct reader *in);
void desk_on_beat(struct desk *d);

/* NULL if it has been answered. */
struct request *desk_find(const struct desk *d, uint64_t number);
/* Its bytes point into the request. */
struct op request_op(const struct request *r);
