/* One listed server: a spare connection to it, and what it last said in answer to STATUS. */
#pragma once

#include "client/connection.h"
#include "client/keyring.h"

enum { SERVER_FDS = 2 };

struct server {
    struct endpoint endpoint;
    struct keyring *keyring;
    unsigned attempt;        /* Which of its keys to offer. */
    struct connection spare; /* A call borrows this, and the next question opens another. */

    bool asking;
    struct mono_time asked, answered;
    struct mono_time give_up; /* On the question that is open. */

    bool down, unauthorised; /* How the last question ended, and if badly, `why`. */
    struct error why;

    struct buffer report; /* Empty until the first answer. The fields below are read from it. */
    struct bytes cluster; /* Empty until the cluster has formed. */
    int64_t epoch;
    bool serving, coordinates;
};

void server_init(struct server *s, const struct address *address, struct keyring *keyring);
void server_free(struct server *s);
/* Closes its descriptors, and keeps what is known. */
void server_disconnect(struct server *s);

/* Sends STATUS, connecting first if need be. */
void server_ask(struct server *s, struct mono_time now);
void server_pollfds(const struct server *s, struct pollfd fds[static SERVER_FDS]);
/* Handles what poll() reported, and the passing of time. */
void server_step(struct server *s, const struct pollfd fds[static SERVER_FDS],
                 struct mono_time now);

/* Whether it has a connection that has been answered on and is now free. */
bool server_is_ready(const struct server *s);
struct connection server_lend(struct server *s);
void server_take_back(struct server *s, struct connection *lent);

/* Whether its report names `address` as a node of its cluster. */
bool server_vouches_for(const struct server *s, const struct address *address);
