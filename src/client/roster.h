/* All the listed servers: whether they are one cluster, and which of them to use. */
#pragma once

#include "client/server.h"
#include "client/settings.h"

struct roster {
    struct server *servers;
    size_t count;

    /* The first server to name its cluster settles which one is ours, for good. */
    const struct server *witness;
    struct buffer cluster;
    const struct server *stranger; /* The first to name another. */
    bool contacted;                /* Some node has answered, at `first_answer`. */
    struct mono_time first_answer;
};

void roster_init(struct roster *r, const struct client_settings *settings);
void roster_free(struct roster *r);

/* `fds` has SERVER_FDS entries for each server. */
void roster_pollfds(const struct roster *r, struct pollfd *fds);
void roster_step(struct roster *r, const struct pollfd *fds, struct mono_time now);

/* Whether its last report names our cluster. */
bool roster_includes(const struct roster *r, const struct server *s);
/* From when we have heard enough to believe that the list names one cluster. */
struct mono_time roster_trusted_from(const struct roster *r);

/* The best ready server of our cluster that has answered since `since`, or NULL. */
struct server *roster_pick(struct roster *r, const struct server *except, struct mono_time since,
                           bool want_coordinator);

bool roster_all_down(const struct roster *r);
bool roster_any_asking(const struct roster *r);
bool roster_unauthorised(const struct roster *r);

/* These say what is wrong: why nobody serves us, and who disagrees about the cluster. */
void roster_explain(const struct roster *r, struct error *err);
void roster_explain_stranger(const struct roster *r, struct error *err);
