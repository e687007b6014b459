#include "tls/chain.h"

#include <stdio.h>

#include "base/address.h"
#include "os/lines.h"

enum { PEM_FILE_MAX = 4 << 20, PEM_FILE_USUAL = 16 * 1024 };

bool tls_read_pem(const char *path, struct buffer *text, struct error *err)
{
    struct lines *lines = lines_open(path, err);
    if (!lines)
        return false;
    struct bytes line;
    enum read_result result;
    buffer_reserve(text, PEM_FILE_USUAL); /* Growing would leave copies of a key behind. */
    while ((result = lines_next(lines, &line, err)) == READ_OK && text->size < PEM_FILE_MAX) {
        buffer_append(text, line.data, line.size);
        buffer_append(text, "\n", 1);
    }
    bool is_pem = memmem(text->data, text->size, "-----BEGIN", strlen("-----BEGIN"));
    if (result == READ_OK)
        error_set(err, "%s is larger than %d MB", lines_name(lines), PEM_FILE_MAX >> 20);
    else if (result == READ_END && !is_pem)
        error_set(err, "%s is not a PEM file: it has no '-----BEGIN' line", lines_name(lines));
    lines_close(lines);
    return result == READ_END && is_pem;
}

void tls_wipe(struct buffer *secret)
{
    if (secret->data)
        explicit_bzero(secret->data, secret->size);
    buffer_free(secret);
}

bool chain_append(struct chain *c, const gnutls_datum_t *der)
{
    if (c->count == CHAIN_MAX)
        return false;
    tls_must(gnutls.x509_crt_init(&c->all[c->count]));
    return gnutls.x509_crt_import(c->all[c->count++], der, GNUTLS_X509_FMT_DER) >= 0;
}

bool chain_of_peer(struct chain *c, gnutls_session_t session, struct error *err)
{
    unsigned count = 0;
    const gnutls_datum_t *ders = gnutls.certificate_get_peers(session, &count);
    for (unsigned i = 0; ders && i < count; i++)
        if (!chain_append(c, &ders[i]))
            return error_set(err, "its certificates are malformed, or more than %d", CHAIN_MAX);
    return true;
}

void chain_free(struct chain *c)
{
    while (c->count > 0)
        gnutls.x509_crt_deinit(c->all[--c->count]);
}

struct name {
    char text[HOST_MAX + 1];
    size_t size;
};

static struct name common_name(const struct chain *c)
{
    struct name name = {.size = sizeof name.text};
    if (gnutls.x509_crt_get_dn_by_oid(c->all[0], GNUTLS_OID_X520_COMMON_NAME, 0, 0, name.text,
                                      &name.size) < 0)
        name.size = 0;
    return name;
}

struct shown chain_subject(const struct chain *c)
{
    struct name name = common_name(c);
    return name.size ? text_show((struct bytes){name.text, name.size})
                     : text_show_string("(no common name)");
}

/* With a space or a NUL in it, one name could pass for another. */
static void put_name(struct buffer *out, const struct name *name)
{
    if (name->size > 0 && strcspn(name->text, " ") == name->size)
        buffer_printf(out, "%s ", name->text);
}

void chain_put_names(const struct chain *c, struct buffer *out)
{
    struct name name = common_name(c);
    buffer_printf(out, "%s", "");
    put_name(out, &name);
    for (unsigned i = 0;; i++) {
        name = (struct name){.size = sizeof name.text - 1};
        int kind = gnutls.x509_crt_get_subject_alt_name(c->all[0], i, name.text, &name.size, NULL);
        if (kind == GNUTLS_SAN_DNSNAME)
            put_name(out, &name);
        else if (kind < 0 && kind != GNUTLS_E_SHORT_MEMORY_BUFFER)
            return;
    }
}

time_t chain_expiry(const struct chain *c)
{
    time_t first = gnutls.x509_crt_get_expiration_time(c->all[0]);
    for (unsigned i = 1; i < c->count; i++) {
        time_t end = gnutls.x509_crt_get_expiration_time(c->all[i]);
        first = end < first ? end : first;
    }
    return first;
}

struct shown tls_show_date(time_t t)
{
    struct shown shown = {"?"};
    struct tm utc;
    if (gmtime_r(&t, &utc))
        strftime(shown.text, sizeof shown.text, "%F %R UTC", &utc);
    return shown;
}

/* A certificate that lists no purposes is good for all. */
static bool may_serve(const struct chain *c)
{
    for (unsigned i = 0;; i++) {
        char oid[128];
        size_t size = sizeof oid;
        if (gnutls.x509_crt_get_key_purpose_oid(c->all[0], i, oid, &size, NULL) < 0)
            return i == 0;
        if (strcmp(oid, GNUTLS_KP_TLS_WWW_SERVER) == 0 || strcmp(oid, GNUTLS_KP_ANY) == 0)
            return true;
    }
}

static unsigned faults_of(const struct chain *c, gnutls_certificate_credentials_t trust,
                          const char *purpose)
{
    gnutls_x509_trust_list_t list;
    gnutls_typed_vdata_st wanted = {GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)purpose, 0};
    struct chain sorted = *c;
    unsigned faults = 0;
    gnutls.certificate_get_trust_list(trust, &list);
    int status = gnutls.x509_trust_list_verify_crt2(list, sorted.all, sorted.count, &wanted, 1,
                                                    GNUTLS_PROFILE_TO_VFLAGS(GNUTLS_PROFILE_MEDIUM),
                                                    &faults, NULL);
    return status < 0 ? GNUTLS_CERT_INVALID : faults;
}

static gnutls_alert_description_t explain(const struct chain *c, unsigned faults, struct error *why)
{
    if (faults & (GNUTLS_CERT_SIGNER_NOT_FOUND | GNUTLS_CERT_SIGNATURE_FAILURE)) {
        error_set(why, "was not signed by a CA in tls-ca");
        return GNUTLS_A_UNKNOWN_CA;
    }
    if (faults & GNUTLS_CERT_REVOKED) {
        error_set(why, "has been revoked");
        return GNUTLS_A_CERTIFICATE_REVOKED;
    }
    if (faults & GNUTLS_CERT_EXPIRED) {
        if (chain_expiry(c) < time(NULL))
            error_set(why, "expired on %s", tls_show_date(chain_expiry(c)).text);
        else
            error_set(why, "has a CA that has expired");
        return GNUTLS_A_CERTIFICATE_EXPIRED;
    }
    if (faults & GNUTLS_CERT_NOT_ACTIVATED) {
        error_set(why, "is not valid yet; this machine's clock says %s",
                  tls_show_date(time(NULL)).text);
        return GNUTLS_A_CERTIFICATE_EXPIRED;
    }
    error_set(why, "%s",
              faults & GNUTLS_CERT_PURPOSE_MISMATCH     ? "is not meant for TLS clients or servers"
              : faults & GNUTLS_CERT_INSECURE_ALGORITHM ? "rests on a weak key or hash"
                                                        : "breaks the constraints of its chain");
    return GNUTLS_A_BAD_CERTIFICATE;
}

bool chain_verify(const struct chain *c, gnutls_certificate_credentials_t trust,
                  struct verdict *verdict, struct error *err)
{
    unsigned faults =
        may_serve(c) ? faults_of(c, trust, GNUTLS_KP_TLS_WWW_SERVER) : GNUTLS_CERT_PURPOSE_MISMATCH;
    verdict->for_node = faults == 0;
    if (faults & GNUTLS_CERT_PURPOSE_MISMATCH)
        faults = faults_of(c, trust, GNUTLS_KP_TLS_WWW_CLIENT);
    if (faults == 0)
        return true;
    struct error why;
    verdict->alert = explain(c, faults, &why);
    return error_set(err, "the certificate of %s %s", chain_subject(c).text, why.text);
}
