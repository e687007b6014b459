/* All the listed servers: whether they are one cluster, and which of them to use. */
#pragma once

#include "client/server.h"
#include "client/settings.h"

struct pool {
    struct server *servers;
    size_t count;
    struct keyring keyring;

    /* Unless we are told, the first server to name its cluster settles which is ours, for good. */
    struct buffer cluster;
    const struct server *witness;  /* The first to name it. */
    const struct server *stranger; /* The first to name another. */
    bool contacted;                /* Some node has answered, at `first_answer`. */
    struct mono_time first_answer;
};

void pool_init(struct pool *p, const struct client_settings *settings);
void pool_free(struct pool *p);

/* `fds` has SERVER_FDS entries for each server. */
void pool_pollfds(const struct pool *p, struct pollfd *fds);
void pool_step(struct pool *p, const struct pollfd *fds, struct mono_time now);

/* Whether its last report names our cluster. */
bool pool_includes(const struct pool *p, const struct server *s);
/* From when we have heard enough to believe that the list names one cluster. */
struct mono_time pool_trusted_from(const struct pool *p);

/* The best ready server of our cluster that has answered since `since`, or NULL. */
struct server *pool_pick(struct pool *p, const struct server *except, struct mono_time since,
                         bool want_coordinator);

bool pool_all_down(const struct pool *p);
bool pool_any_asking(const struct pool *p);
bool pool_unauthorised(const struct pool *p);

/* These say what is wrong: why nobody serves us, and who disagrees about the cluster. */
void pool_explain(const struct pool *p, struct error *err);
void pool_explain_stranger(const struct pool *p, struct error *err);
