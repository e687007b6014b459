/* A scenario: a cluster, and what happens to it when. docs/simulator.md has the language. */
#pragma once

#include "sim/tracer.h"
#include "sim/user.h"

enum { SCENARIO_CLIENTS_MAX = 32, SCENARIO_STEPS_MAX = 100000 };

struct action;

/* A timed line. Nodes are numbered as they were declared. */
struct step {
    const struct action *action;
    bool expects;
    long line;
    struct span at;
    int node; /* Or NO_NODE. */
    node_set nodes, others;
    int client;
    uint64_t clients;
    union {
        char *lock, *url;
    };
    struct claim_terms terms;
    struct span length, wait, every; /* `length` is also how long to hold a lock. */
    struct span shift;               /* It may be negative. */
    int64_t number;
    enum message_kind kind;
    char word[TRACE_WORD_MAX + 1];
};

struct scenario {
    struct settings settings;
    struct span delay, disk_delay;
    int64_t seed;
    struct character {
        char name[NODE_NAME_MAX + 1];
        int drift_ppm;
        int64_t weight; /* A node's. */
        int home;       /* A client's node. */
    } nodes[NODES_MAX], clients[SCENARIO_CLIENTS_MAX];
    int node_count, client_count;
    struct step *steps;
    size_t step_count, step_capacity;
};

void scenario_init(struct scenario *s);
void scenario_free(struct scenario *s);
/* The error says what was expected, but not where. */
bool scenario_read_line(struct scenario *s, struct bytes line, long number, struct error *err);

/* Call on a new world. Starts the nodes under the safety checks, and lets them form a cluster
 * before time 0, off the record. */
void scenario_form_cluster(const struct scenario *s, struct world *w);

struct play_outcome {
    uint64_t messages[MSG_KINDS]; /* Sent from time 0 on. */
    size_t expectations;          /* That were met. */
    long failed_line;             /* 0 if the world failed, if at all, for another reason. */
};

/* Call on a new world. Time 0 is when the cluster has formed, and `on_event` hears from then on. */
struct play_outcome scenario_play(const struct scenario *s, struct world *w,
                                  struct trace_names *names, event_handler *on_event,
                                  void *context);
