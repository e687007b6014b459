/* One whole node, as a state machine: it does no I/O and reads no clock.
 *
 * A driver reports what has happened with node_accept() and the node_on_*() calls, then calls
 * node_turn(), then collects dials, channels and the image to save until there are none, and sleeps
 * until something happens or node_deadline() comes.
 *
 * `now` must be read after the event that it comes with: a lease timed from before its request
 * arrived could end before the client thinks it does. */
#pragma once

#include "lock/desk.h"
#include "node/journal.h"
#include "node/members.h"
#include "node/meter.h"
#include "node/timekeeping.h"

enum { CLIENTS_MAX = 20000 };

/* Judges the password of an AUTH. If it is right, the driver raises the channel's proof. */
typedef bool password_checker(struct channel *channel, struct bytes password);

struct node {
    struct host host;
    struct store store;
    struct links links;
    struct consensus consensus;
    struct views views;
    struct ledger ledger;
    struct arbiter arbiter;
    struct desk desk;
    struct members_call members;
    struct journal journal;
    struct timekeeping time;
    struct meter meter;
    struct live_trace *trace; /* While a client records one. */

    struct list connections;
    struct list resumable; /* Sessions whose next command may now be read. */
    size_t client_count, clients_max;
    uint64_t last_client_id;
    password_checker *check_password;
    struct problem driver_problem; /* The driver's to set, and shown with the others. */
    struct command *command;       /* Room to parse one. */
    struct mono_time started, beat_at;
    struct mono_time stop_by; /* MONO_NEVER until it is told to stop. */
};

struct node_setup {
    struct settings settings;
    const struct bytes *image; /* What the disk holds; NULL for a new data directory. */
    uint64_t seed;
    size_t clients_max;
    password_checker *check_password;             /* NULL if the node has no keys. */
    void (*log)(void *context, const char *line); /* May be NULL. */
    void *log_context;
};

/* Returns NULL if the image is damaged, or is another node's. */
struct node *node_create(const struct node_setup *setup, struct mono_time now, struct error *err);
/* Also frees every channel. */
void node_destroy(struct node *n);

/* For a driver that is about to read the node's state, or to submit a request of its own. */
void node_set_time(struct node *n, struct mono_time now);

/* A connection has come in, from a client or a peer. */
struct channel *node_accept(struct node *n, struct mono_time now);
void node_on_input(struct node *n, struct mono_time now, struct channel *channel,
                   struct bytes data);
/* The other end will send no more, but may still read. */
void node_on_end(struct node *n, struct mono_time now, struct channel *channel);
/* The driver could not make a dial secure, or the other end would not have it. */
void node_on_refused(struct node *n, struct channel *channel, const char *why);
/* Whether the other end has authenticated and said who it is. The driver limits the rest. */
bool node_knows(struct channel *channel);
/* If the other end has said nothing so far, counts it as a client. */
void node_take_for_client(struct node *n, struct channel *channel);
/* The driver has written the output of a congested channel, or caught up after falling behind. */
void node_on_drained(struct node *n, struct channel *channel);
/* The connection is gone, whoever ended it. This frees the channel. */
void node_on_closed(struct node *n, struct mono_time now, struct channel *channel);
/* The image from node_take_image() is on disk; or it is not, and `failure` says why. */
void node_on_saved(struct node *n, struct mono_time now, const char *failure);

/* Hands over what this node does for the cluster. Keep driving it until node_has_stopped(). */
void node_stop(struct node *n, struct mono_time now);
/* It also stops by itself when it has been removed from the cluster. */
bool node_has_stopped(const struct node *n);

/* The others have gone on without it. It starts no more commands, so that a client whose connection
 * closes is not left with one that was carried out but never answered. */
static inline bool node_is_draining(const struct node *n)
{
    return n->stop_by.ns != MONO_NEVER.ns && !n->views.member;
}

void node_turn(struct node *n, struct mono_time now);
struct mono_time node_deadline(const struct node *n);

/* A channel to connect to node `*slot`, or NULL. If that fails, call node_on_closed(). */
struct channel *node_take_dial(struct node *n, int *slot);
/* A channel that has output, or whose flags have changed, or NULL. */
struct channel *node_take_channel(struct node *n);
/* An image that must replace the one on disk, atomically. It is valid until node_on_saved(). */
bool node_take_image(struct node *n, struct bytes *image);

/* A rough measure of the memory in use. */
static inline size_t node_item_count(const struct node *n)
{
    const struct book *book = &n->ledger.book;
    return table_count(&book->table) + queues_waiters(&book->queues) + n->client_count * 8;
}

static inline const struct address *node_address(const struct node *n, int slot)
{
    return &n->store.roster.addresses[slot];
}
