/* A node's credentials on a session that an HTTP server drives. Browsers and scrapers cannot shake
 * hands with a shared key, so this needs the node's certificate. */
#pragma once

#include "tls/credentials.h"
#include "tls/library.h"

/* Call before the handshake. `c` must outlast the session. */
void https_prepare(gnutls_session_t session, const struct tls_credentials *c);

/* Whether the client has shown a certificate that `c` accepts. If it has shown none, `err` is left
 * alone. */
bool https_is_certified(gnutls_session_t session, const struct tls_credentials *c,
                        struct error *err);

/* Whether the node's own certificate is valid for `host`. */
bool https_serves_host(const struct tls_credentials *c, const char *host);
