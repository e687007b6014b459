/* What the files of this folder share. */
#pragma once

#include "tls/chain.h"
#include "tls/credentials.h"
#include "tls/keys.h"

struct tls_credentials {
    _Atomic unsigned users;
    struct shared_keys keys, client_keys;
    gnutls_psk_server_credentials_t key_lookup;
    gnutls_certificate_credentials_t certificates; /* NULL with neither tls-cert nor tls-ca. */
    bool has_ca;
    time_t expiry;
    gnutls_priority_t priority;
};

/* Gives GnuTLS the key that the other end of a handshake names. */
int tls_look_up_key(gnutls_session_t session, const char *id, gnutls_datum_t *secret);
