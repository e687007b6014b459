/* A certificate, followed by those that vouch for it. */
#pragma once

#include "base/text.h"
#include "tls/library.h"

enum { CHAIN_MAX = 8 };

struct chain {
    gnutls_x509_crt_t all[CHAIN_MAX];
    unsigned count;
};

struct verdict {
    bool for_node;                    /* It may serve. Otherwise it is only a client's. */
    gnutls_alert_description_t alert; /* If it is refused: what to tell its owner. */
};

/* Reads a PEM file, however its lines end. Free `text` with tls_wipe(), even on failure. */
bool tls_read_pem(const char *path, struct buffer *text, struct error *err);
void tls_wipe(struct buffer *secret);

/* Start from all zeroes. Fails if `der` is malformed, or the chain is full. */
bool chain_append(struct chain *c, const gnutls_datum_t *der);
/* Appends what the other end has shown, which may be nothing. */
bool chain_of_peer(struct chain *c, gnutls_session_t session, struct error *err);
void chain_free(struct chain *c);

/* The error begins "the certificate of NAME". */
bool chain_verify(const struct chain *c, gnutls_certificate_credentials_t trust,
                  struct verdict *verdict, struct error *err);

/* Appends its common name and its DNS names, each followed by a space. Ends in a NUL. */
void chain_put_names(const struct chain *c, struct buffer *out);
struct shown chain_subject(const struct chain *c);
/* When the first of them runs out. */
time_t chain_expiry(const struct chain *c);
struct shown tls_show_date(time_t t);
