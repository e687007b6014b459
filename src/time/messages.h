/* What members say to each other about time. "Hardware" is the sender's uncorrected clock. */
#pragma once

#include "base/codec.h"
#include "base/view.h"

enum time_message_kind { TIME_POLL, TIME_REPORT, TIME_ADJUST, TIME_MESSAGE_KINDS };

/* Each message is a row of int64_t, so one function encodes them all. */
struct time_poll {
    int64_t round;
};

struct time_report {
    int64_t round;
    int64_t life; /* Changes when its hardware clock breaks off: at a restart or a sleep. */
    int64_t hardware_ns, system_ns;
    int64_t coordinator;
    int64_t has_sources, has_live_sources;

    /* The rest is 0 until it has a time. */
    int64_t reference;
    int64_t clock_ns;                                /* Its software clock. */
    int64_t guess_ns, rate_ppb, error_ns, drift_ppb; /* Its target. */
    int64_t stratum, leap;

    /* The master that it follows, and how well. */
    int64_t lineage, reign, course_serial;
    int64_t stray_ns, stray_ppb; /* How far it may be from that master's course, and how fast. */
};

/* How the members stood at the master's last poll. */
struct time_standings {
    int64_t polled, faulty;        /* Sets of nodes. */
    int64_t system_ns[NODES_MAX];  /* System clock minus the master's software clock. */
    int64_t clock_ns[NODES_MAX];   /* Software clock minus the same. */
    int64_t timed;                 /* The nodes that have a software clock. */
    int64_t spread_ns, spread_ppb; /* No clock is further from the master's, and its growth. */
};

/* The cluster's time, as a line over the master's hardware clock. */
struct time_course {
    int64_t lineage; /* The reign in which this time began. Later masters carry it on. */
    int64_t serial;  /* Goes up with each round. */
    int64_t at_ns, offset_ns, rate_ppb;
    int64_t firm_until_ns; /* The master will not turn before then. */
    int64_t leeway_ns;     /* But it may jump this far, once every node knows that. */
    int64_t doubt_ns;      /* How far it may be from what an earlier master has promised. */
};

struct time_adjust {
    struct time_standings standings;
    int64_t reign; /* 0 if the cluster follows UTC, and the rest says nothing. */
    struct time_course course;
    /* The member's clock read `hardware_ns` between these two readings of the master's. */
    int64_t asked_ns, hardware_ns, answered_ns;
};

struct time_message {
    enum time_message_kind kind;
    union {
        struct time_poll poll;
        struct time_report report;
        struct time_adjust adjust;
    };
};

void time_message_put(struct buffer *out, const struct time_message *m);
bool time_message_take(struct reader *in, struct time_message *m);
