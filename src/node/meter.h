/* What a node counts and remembers for monitoring. No decision depends on it. */
#pragma once

#include "cluster/views.h"
#include "lock/op.h"

/* Requests that may wait are kept apart, since their time is mostly some other holder's. */
enum metered {
    METERED_LOCK,
    METERED_LOCK_WAIT,
    METERED_RENEW,
    METERED_UNLOCK,
    METERED_WATCH,
    METERED_OTHER,
    METERED_KINDS
};

enum result {
    RESULT_OK,
    RESULT_BUSY,
    RESULT_ABANDONED,
    RESULT_LOST, /* From here on, each is named as its error begins. */
    RESULT_DEADLOCK,
    RESULT_NOQUORUM,
    RESULT_QUARANTINE,
    RESULT_LIMIT,
    RESULT_ERR,
    RESULT_KINDS
};

enum { METER_BOUNDS = 21, VIEWS_REMEMBERED = 12 };

extern const char *const METERED_NAMES[METERED_KINDS];
extern const char *const RESULT_NAMES[RESULT_KINDS];
/* The longest time that falls in each bucket. One more bucket takes the rest. */
extern const int64_t METER_BOUNDS_US[METER_BOUNDS];

struct request_counts {
    uint64_t results[RESULT_KINDS];
    uint64_t buckets[METER_BOUNDS + 1];
    double total_ns; /* The waits of a long queue would overflow an integer within days. */
};

struct past_view {
    uint64_t epoch;
    struct mono_time at;
    char coordinator[NODE_NAME_MAX + 1];
    struct name_list members;
    char reason[REASON_MAX];
};

struct meter {
    struct request_counts requests[METERED_KINDS];
    uint64_t view_count;
    struct past_view views[VIEWS_REMEMBERED]; /* A ring. */
};

enum metered meter_classify(const struct op *op);
/* `reply` is as an answer_handler gets it. */
void meter_on_answer(struct meter *m, enum metered kind, struct span took, struct bytes reply);
void meter_on_view(struct meter *m, const struct views *v);

/* A RESP3 list, newest first. */
void meter_put_views(struct buffer *out, const struct meter *m, struct mono_time now);
