/* Stands between the sockets and the node: finds out who is at the other end, encrypts, and limits
 * the connections that the node does not know yet.
 *
 * With keys or certificates, everything is TLS. Without, the kernel names the other end's user. */
#pragma once

#include "daemon/refusals.h"
#include "node/node.h"
#include "tls/tls.h"

enum { LOBBY_MAX = 1024 };
enum { OUTPUT_KEPT = 16 * 1024 }; /* A larger buffer is freed once it is empty. */

struct gate {
    struct node *node;
    const struct tls_files *files;
    struct tls_credentials *credentials; /* NULL on a node without any. */
    int owners;                          /* Then this tells who owns a socket. */

    struct list lobby; /* Connections that the node does not know yet, oldest first. */
    size_t lobby_count, lobby_max;
    struct list admitted, doubted; /* The second are yet to be checked against new credentials. */
    struct mono_time doubt_at, check_dates_at;
    struct span spent; /* On callers' handshakes, in this turn. */
    struct refusals refusals;
};

/* A connection's way through the gate. Its channel's `driver` points here. */
struct pass {
    struct gate *gate;
    struct channel *channel;
    struct tls *tls;
    struct buffer wire; /* Encrypted, and to be written. */
    union socket_address other;
    struct list link;
    bool in_lobby;
    struct mono_time leave_by;
    size_t received;   /* While in the lobby. */
    char *objection;   /* To a local user, who is told when it first speaks. */
    unsigned *attempt; /* For a dial: which key to offer. NULL for a caller. */
};

/* Whether the node could start with these files. */
bool gate_check(const struct tls_files *files, const char *name, struct error *err);
/* Even on failure, end with gate_close(). `files` must outlast the gate. */
bool gate_open(struct gate *g, struct node *node, const struct tls_files *files, size_t lobby_max,
               struct error *err);
/* Call once the node listens at `at`: fails if it would be unable to tell its users apart. */
bool gate_check_listener(struct gate *g, const union socket_address *at, struct error *err);
/* Reads the files again. A little later, connections that they no longer allow are closed. */
void gate_reload(struct gate *g);
void gate_turn(struct gate *g);
void gate_close(struct gate *g);

/* Whether a node without credentials serves the caller on `fd`. `owners` is from
 * socket_owner_open(). */
bool gate_admits_user(int owners, int fd, struct error *err);

void gate_add(struct gate *g, struct pass *p, struct channel *channel);
void gate_remove(struct pass *p);
/* Returns a channel that has been closed to make room, or NULL. */
struct channel *gate_on_accepted(struct pass *p, int fd);
/* Returns whether to go on and connect. */
bool gate_on_dial(struct pass *p, const union socket_address *to, unsigned *attempt);
void gate_on_connected(struct pass *p);

/* False while a handshake should wait for a later turn, so that a crowd cannot stall the node. */
bool gate_has_time_for(const struct pass *p);
/* `scratch` is room to decrypt in. */
void gate_on_input(struct pass *p, struct bytes data, struct buffer *scratch);
/* What to write next. The caller consumes it. */
struct buffer *gate_output(struct pass *p);

password_checker gate_check_password;
