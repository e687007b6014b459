/* A client of one cluster. It carries one command at a time to a node that can answer it, and sends
 * it again elsewhere if that node fails, so every command must be safe to repeat.
 *
 * It never prints, exits or raises SIGPIPE, and is for one thread at a time. */
#pragma once

#include "base/bytes.h"
#include "base/units.h"
#include "client/report.h"
#include "client/settings.h"
#include "tls/credentials.h"

enum client_result {
    CLIENT_OK,
    CLIENT_INTERRUPTED, /* See struct interrupt. */
    CLIENT_BUSY,        /* Somebody else has the lock. */
    CLIENT_LOST,        /* That grant is gone. */
    CLIENT_UNAVAILABLE, /* No node or no majority, within the time allowed. */
    CLIENT_QUARANTINE,
    CLIENT_MIXED_CLUSTERS,
    CLIENT_DEADLOCK,
    CLIENT_NOT_AUTHORISED,
    CLIENT_NO_TIME, /* The node has not synchronised. */
    CLIENT_REFUSED, /* Any other error from the server. */
};

enum { INTERRUPT_FDS = 2 };

/* What ends a wait early: one of these descriptors being readable, or this time coming. */
struct interrupt {
    int fds[INTERRUPT_FDS]; /* -1 where unused. */
    struct mono_time at;
};

#define NO_INTERRUPT ((struct interrupt){{-1, -1}, MONO_NEVER})

struct call {
    const struct bytes *words; /* Copied by client_begin(). */
    size_t word_count;
    struct mono_time deadline;
    bool acquires; /* Refused, even midway, if the servers prove to be of different clusters. */
    bool queues;   /* Gets a WAIT for what is left until `wait_until`, each time it is sent. */
    struct mono_time wait_until;
};

struct reply {
    struct bytes value;    /* One RESP3 value, not an error. Valid until the next use. */
    struct mono_time sent; /* Just before the copy that was answered left. */
};

struct client;

/* Connects to nothing until it is first used. */
struct client *client_new(const struct client_settings *settings);
/* Reads its key or certificate now, not at the first connection, to report a fault in them. */
bool client_read_keys(struct client *c, struct error *err);
/* What that has read, or NULL. Valid until the next use. */
struct tls_credentials *client_credentials(const struct client *c);
void client_free(struct client *c);
/* Drops the call and all connections; the client stays usable. Call it in the child of a fork. */
void client_disconnect(struct client *c);

/* Why the last result was not CLIENT_OK. */
const char *client_error(const struct client *c);
enum client_result client_fail(struct client *c, enum client_result result, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* If a call is in progress and overdue, says how each server stands, and returns true. */
bool client_explain_delay(const struct client *c, struct error *why);
/* Whether any node has ever answered. */
bool client_has_contact(const struct client *c);

/* The id of its cluster, or nothing until a node has named one. */
struct bytes client_cluster(const struct client *c);
/* Gives a client that has no cluster yet the one that another client has found, unless `id` is
 * empty. It can then renew and release that one's grants, and only there. */
void client_expect_cluster(struct client *c, struct bytes id);
/* Whether some server has named another cluster. */
bool client_met_stranger(const struct client *c);

/* Starts a call, dropping any that is in progress. */
void client_begin(struct client *c, const struct call *call);
/* Waits for the call to end. After CLIENT_INTERRUPTED it is still in progress: wait again, or begin
 * another. With no call in progress, this only looks after the connections until interrupted. */
enum client_result client_await(struct client *c, struct interrupt interrupt, struct reply *reply);
/* How many copies of the last call were sent. */
unsigned client_copies_sent(const struct client *c);

/* Asks every server for its STATUS. Once one has answered, the rest are waited for only briefly.
 * The reports are valid until the next use. */
enum client_result client_survey(struct client *c, struct mono_time deadline, struct survey *out);
