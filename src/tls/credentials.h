/* Keys and certificates as they were read at one moment. A connection keeps the ones that it began
 * with, so they last until each user has released them. */
#pragma once

#include <time.h>

#include "base/bytes.h"
#include "tls/files.h"

struct tls_credentials;

/* Both return NULL on failure. A node's certificate must be one that the others will accept. */
struct tls_credentials *tls_credentials_of_node(const struct tls_files *files, const char *name,
                                                struct error *err);
struct tls_credentials *tls_credentials_of_client(const struct tls_files *files, struct error *err);
struct tls_credentials *tls_credentials_share(struct tls_credentials *c);
/* Releasing NULL does nothing. */
void tls_credentials_release(struct tls_credentials *c);

/* How many different `attempt`s tls_connect() can make: one for each key. */
unsigned tls_credentials_attempts(const struct tls_credentials *c);
/* Whether nodes are known by their certificates, so that no shared key makes one. */
bool tls_credentials_name_nodes(const struct tls_credentials *c);
/* When a node's own certificate runs out, or 0 if it has none. */
time_t tls_credentials_expiry(const struct tls_credentials *c);
/* Appends a line for the log, with no secret in it. */
void tls_credentials_describe(const struct tls_credentials *c, struct buffer *out);
