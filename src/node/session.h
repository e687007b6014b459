/* A connection, and for a client's the order of its commands and replies. */
#pragma once

#include "node/node.h"

enum role {
    ROLE_UNKNOWN, /* Its first byte will tell. */
    ROLE_CLIENT,
    ROLE_GREETING, /* A node that has yet to say who it is. */
    ROLE_PEER,
};

struct session {
    struct channel channel;
    struct node *node;
    struct list link;
    enum role role;
    struct buffer in; /* What has arrived and has not been acted on. */
    int peer;

    /* For clients. */
    uint64_t id;
    enum resp_version version;
    char *name;
    struct list pending; /* Requests whose replies have not been written, oldest first. */
    size_t pending_count;
    struct list spares;
    bool waiting; /* The newest of them may wait. */
    bool barred;  /* Nothing is read until they are all answered. */
    bool ended;   /* No more input will come. */
    struct list resume_link;
};

static inline struct session *session_of(struct channel *channel)
{
    return CONTAINER_OF(channel, struct session, channel);
}

static inline bool session_is_admitted(const struct session *s)
{
    return s->channel.proof.access != ACCESS_NONE;
}

static inline bool session_may_operate(const struct session *s)
{
    return proof_allows_operating(&s->channel.proof, &s->node->store.roster);
}

struct session *session_open(struct node *n, enum role role);
void session_free(struct session *s);

/* Acts on a client's commands as far as it may now, and returns the rest. */
struct bytes session_read(struct session *s, struct bytes data);
/* Stops or resumes reading, and closes an ended session that has nothing left to do. */
void session_review(struct session *s);
/* Has the node come back to the session's unread commands. */
void session_wake(struct session *s);

void session_submit(struct session *s, struct op *op);
/* An answer_handler. */
void session_on_answer(void *pending, struct bytes reply);
