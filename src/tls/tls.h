/* One end of a TLS 1.3 connection. It touches no socket: the caller hands it what has arrived and
 * writes what it appends to `wire`, so encryption adds no system call. */
#pragma once

#include "tls/credentials.h"

enum { TLS_FIRST_BYTE = 0x16 }; /* Of every handshake. */

enum tls_result {
    TLS_OK,
    TLS_ENDED,   /* The other end will send no more. */
    TLS_REFUSED, /* One end does not accept the other's key or certificate. */
    TLS_BROKEN,
};

/* In rising order of trust. */
enum tls_standing { TLS_STRANGER, TLS_CLIENT, TLS_CLUSTER_KEY };

struct tls;

struct tls *tls_accept(struct tls_credentials *credentials);
/* A certificate must be a node's, and valid for `host` unless that is NULL. `attempt` chooses among
 * the shared keys, and wraps around. */
struct tls *tls_connect(struct tls_credentials *credentials, const char *host, unsigned attempt,
                        struct buffer *wire);
/* Freeing NULL does nothing. */
void tls_free(struct tls *t);

/* Takes all of `input`, and appends what it held to `plain`. After any result but TLS_OK, `plain`
 * is still genuine, and `wire` tells the other end why. */
enum tls_result tls_receive(struct tls *t, struct bytes input, struct buffer *plain,
                            struct buffer *wire, struct error *err);
/* Whether the handshake has succeeded, and nothing has failed since. */
bool tls_is_established(const struct tls *t);
/* Empties `plain`, if the connection is established. */
void tls_send(struct tls *t, struct buffer *plain, struct buffer *wire);
void tls_say_goodbye(struct tls *t, struct buffer *wire);

/* What the other end has proved. */
enum tls_standing tls_standing(const struct tls *t);
/* The names in its certificate if that is a node's, each followed by a space; or else "". */
const char *tls_node_names(const struct tls *t);
/* If `password` is a line of one of the key files: that key's id. Otherwise NULL. */
const char *tls_find_password(const struct tls_credentials *credentials, struct bytes password);
/* Raises its standing if `current` has that password. */
bool tls_check_password(struct tls *t, const struct tls_credentials *current,
                        struct bytes password);
/* Whether `current` would give the other end the standing that it has. */
bool tls_still_stands(const struct tls *t, const struct tls_credentials *current,
                      struct error *err);
