/* A simulated client: it speaks RESP to a node over one connection, and keeps the history. */
#pragma once

#include "sim/machine.h"

struct user {
    struct site site;
    struct world *world;
    struct list link;
    struct machine *machine; /* Where its next connection goes. */
    struct end *end;
    struct call *oldest, *newest; /* That have no answer yet. */
    struct buffer in, out;

    /* The workload's. The handler may be NULL, and is not told of what user_hang_up() drops. */
    void (*on_outcome)(struct user *u, struct call *call);
    void *context;
};

/* The world frees it. */
struct user *user_add(struct world *w, const char *name, struct machine *machine);
void user_free(struct user *u);

/* Fill in the verb, the claim, and the tenure, TTL or wait that the verb takes. */
struct call *user_send(struct user *u, struct call call);
/* The same, but it goes out in one write with the next user_send(). */
struct call *user_pipeline(struct user *u, struct call call);
void user_hang_up(struct user *u);

static inline struct claim *user_claim(struct user *u, const char *name, struct claim_terms terms)
{
    return history_claim(&u->world->history, u, name, &terms);
}
