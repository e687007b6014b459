#include "tls/https.h"

#include "tls/parts.h"

void https_prepare(gnutls_session_t session, const struct tls_credentials *c)
{
    gnutls.credentials_clear(session);
    tls_must(gnutls.priority_set(session, c->priority));
    tls_must(gnutls.credentials_set(session, GNUTLS_CRD_CERTIFICATE, c->certificates));
    if (c->has_ca)
        gnutls.certificate_server_set_request(session, GNUTLS_CERT_REQUEST);
}

bool https_is_certified(gnutls_session_t session, const struct tls_credentials *c,
                        struct error *err)
{
    struct chain chain = {0};
    struct verdict verdict;
    bool certified = c->has_ca && chain_of_peer(&chain, session, err) && chain.count > 0 &&
                     chain_verify(&chain, c->certificates, &verdict, err);
    chain_free(&chain);
    return certified;
}

bool https_serves_host(const struct tls_credentials *c, const char *host)
{
    struct chain chain = {0};
    gnutls_datum_t der;
    bool valid = gnutls.certificate_get_crt_raw(c->certificates, 0, 0, &der) == 0 &&
                 chain_append(&chain, &der) && gnutls.x509_crt_check_hostname(chain.all[0], host);
    chain_free(&chain);
    return valid;
}
