/* What the actions and expectations of a scenario share. */
#pragma once

#include "sim/scenario/scenario.h"

struct play {
    const struct scenario *scenario;
    struct world *world;
    struct user *users[SCENARIO_CLIENTS_MAX];
    struct call *latest[SCENARIO_CLIENTS_MAX]; /* Each client's, of those that a step made. */
    struct list jobs;
    node_set addressed[NODES_MAX][MSG_KINDS]; /* To whom each has sent each kind, or tried to. */
    uint64_t sent_before[MSG_KINDS];
    struct trace_names *names;
    event_handler *on_event;
    void *context;
};

struct action {
    const char *name;
    /* A letter for each operand: N node, S nodes, T other nodes, C client, H clients, L lock,
     * D duration, # number, K kind of message, W one of `choices`, O options, / a slash,
     * ? the rest or the word "none". time.h has more. */
    const char *operands;
    const char *usage;
    const char *choices; /* Between '|'. */
    void (*run)(struct play *p, const struct step *step);
};

/* Each ends with one that has no name. */
extern const struct action FAULT_ACTIONS[], CLIENT_ACTIONS[], EXPECTATIONS[];

/* Fails the world unless the two texts are the same. */
void play_expect(struct play *p, const char *what, const char *wanted, const char *found);

void jobs_on_outcome(struct user *u, struct call *call);
void jobs_free(struct play *p);

static inline struct machine *play_machine(const struct play *p, int node)
{
    return p->world->machines[node];
}
