#include "tls/authority.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>

#include "os/clock.h"
#include "tls/chain.h"

enum { SERIAL_BYTES = 16, SECONDS_PER_DAY = 86400, KEY_ID_MAX = 64 };

struct subject {
    gnutls_x509_crt_t certificate;
    gnutls_x509_privkey_t key;
};

static struct subject new_subject(void)
{
    struct subject s;
    tls_must(gnutls.x509_crt_init(&s.certificate));
    tls_must(gnutls.x509_privkey_init(&s.key));
    return s;
}

static void free_subject(struct subject s)
{
    gnutls.x509_crt_deinit(s.certificate);
    gnutls.x509_privkey_deinit(s.key);
}

/* P-256, since every TLS library has it. */
static struct subject generate(const char *name, int days, unsigned usage)
{
    struct subject s = new_subject();
    uint8_t serial[SERIAL_BYTES], id[KEY_ID_MAX];
    size_t id_size = sizeof id;
    os_random(serial, sizeof serial);
    serial[0] = (serial[0] & 0x3f) | 0x40; /* Positive, and with no leading zero. */
    tls_must(gnutls.x509_privkey_generate(s.key, GNUTLS_PK_ECDSA,
                                          GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0));
    tls_must(gnutls.x509_crt_set_version(s.certificate, 3));
    tls_must(gnutls.x509_crt_set_serial(s.certificate, serial, sizeof serial));
    tls_must(gnutls.x509_crt_set_dn_by_oid(s.certificate, GNUTLS_OID_X520_COMMON_NAME, 0, name,
                                           (unsigned)strlen(name)));
    tls_must(gnutls.x509_crt_set_key(s.certificate, s.key));
    tls_must(gnutls.x509_crt_get_key_id(s.certificate, 0, id, &id_size));
    tls_must(gnutls.x509_crt_set_subject_key_id(s.certificate, id, id_size));
    tls_must(gnutls.x509_crt_set_key_usage(s.certificate, usage));
    tls_must(gnutls.x509_crt_set_ca_status(s.certificate, (usage & GNUTLS_KEY_KEY_CERT_SIGN) != 0));
    /* A machine without a clock battery wakes in 1970, and needs the cluster to learn the time. */
    tls_must(gnutls.x509_crt_set_activation_time(s.certificate, 0));
    tls_must(gnutls.x509_crt_set_expiration_time(s.certificate,
                                                 time(NULL) + (time_t)days * SECONDS_PER_DAY));
    return s;
}

static void take_text(struct buffer *out, gnutls_datum_t text)
{
    buffer_append(out, text.data, text.size);
    explicit_bzero(text.data, text.size);
    (*gnutls.free)(text.data);
}

static bool sign(struct subject s, struct subject issuer, struct key_pair *out, struct error *err)
{
    gnutls_datum_t text;
    int status =
        gnutls.x509_crt_sign2(s.certificate, issuer.certificate, issuer.key, GNUTLS_DIG_UNKNOWN, 0);
    if (status < 0)
        return error_set(err, "cannot sign: %s", gnutls.strerror(status));
    tls_must(gnutls.x509_crt_export2(s.certificate, GNUTLS_X509_FMT_PEM, &text));
    take_text(&out->certificate, text);
    tls_must(gnutls.x509_privkey_export2_pkcs8(s.key, GNUTLS_X509_FMT_PEM, NULL, GNUTLS_PKCS_PLAIN,
                                               &text));
    take_text(&out->key, text);
    return true;
}

bool authority_create(struct key_pair *ca, int days, struct error *err)
{
    if (!tls_library_load(err))
        return false;
    /* While one CA replaces another, both are trusted, and their names must tell them apart. */
    char name[32];
    uint32_t number;
    os_random(&number, sizeof number);
    snprintf(name, sizeof name, "baton CA %08" PRIx32, number);
    struct subject s = generate(name, days, GNUTLS_KEY_KEY_CERT_SIGN | GNUTLS_KEY_CRL_SIGN);
    bool signed_it = sign(s, s, ca, err);
    free_subject(s);
    return signed_it;
}

bool authority_read(struct key_pair *ca, const char *certificate_path, const char *key_path,
                    struct error *err)
{
    return tls_library_load(err) && tls_read_pem(certificate_path, &ca->certificate, err) &&
           tls_read_pem(key_path, &ca->key, err);
}

static bool import(struct subject issuer, const struct key_pair *ca, struct error *err)
{
    gnutls_datum_t certificate = tls_datum(buffer_bytes(&ca->certificate));
    gnutls_datum_t key = tls_datum(buffer_bytes(&ca->key));
    uint8_t ids[2][KEY_ID_MAX] = {0};
    int status = gnutls.x509_crt_import(issuer.certificate, &certificate, GNUTLS_X509_FMT_PEM);
    if (status >= 0)
        status = gnutls.x509_privkey_import2(issuer.key, &key, GNUTLS_X509_FMT_PEM, NULL, 0);
    if (status < 0)
        return error_set(err, "cannot read the CA: %s", gnutls.strerror(status));
    gnutls.x509_crt_get_key_id(issuer.certificate, 0, ids[0], &(size_t){KEY_ID_MAX});
    gnutls.x509_privkey_get_key_id(issuer.key, 0, ids[1], &(size_t){KEY_ID_MAX});
    if (memcmp(ids[0], ids[1], KEY_ID_MAX) != 0)
        return error_set(err, "the CA's key does not belong to its (first) certificate");
    time_t end = gnutls.x509_crt_get_expiration_time(issuer.certificate);
    return end > time(NULL) || error_set(err, "the CA expired on %s", tls_show_date(end).text);
}

static bool add_host(struct subject s, const char *host, struct error *err)
{
    uint8_t number[sizeof(struct in6_addr)];
    unsigned size = inet_pton(AF_INET, host, number) == 1    ? sizeof(struct in_addr)
                    : inet_pton(AF_INET6, host, number) == 1 ? sizeof(struct in6_addr)
                                                             : 0;
    int status = gnutls.x509_crt_set_subject_alt_name(
        s.certificate, size ? GNUTLS_SAN_IPADDRESS : GNUTLS_SAN_DNSNAME,
        size ? (const void *)number : host, size ? size : (unsigned)strlen(host),
        GNUTLS_FSAN_APPEND);
    return status >= 0 || error_set(err, "'%s' cannot stand in a certificate: %s",
                                    text_show_string(host).text, gnutls.strerror(status));
}

/* A certificate is useless once its CA has run out, so it says so itself. */
static void inherit(struct subject s, struct subject issuer)
{
    uint8_t id[KEY_ID_MAX];
    size_t size = sizeof id;
    if (gnutls.x509_crt_get_subject_key_id(issuer.certificate, id, &size, NULL) >= 0)
        tls_must(gnutls.x509_crt_set_authority_key_id(s.certificate, id, size));
    time_t end = gnutls.x509_crt_get_expiration_time(issuer.certificate);
    if (end < gnutls.x509_crt_get_expiration_time(s.certificate))
        tls_must(gnutls.x509_crt_set_expiration_time(s.certificate, end));
}

bool authority_issue(const struct key_pair *ca, const struct certificate_request *request,
                     struct key_pair *issued, struct error *err)
{
    struct subject issuer = new_subject();
    struct subject s = generate(request->name, request->days, GNUTLS_KEY_DIGITAL_SIGNATURE);
    tls_must(gnutls.x509_crt_set_key_purpose_oid(s.certificate, GNUTLS_KP_TLS_WWW_CLIENT, 0));
    if (request->for_node)
        tls_must(gnutls.x509_crt_set_key_purpose_oid(s.certificate, GNUTLS_KP_TLS_WWW_SERVER, 0));
    bool ok = import(issuer, ca, err);
    for (size_t i = 0; ok && i < request->host_count; i++)
        ok = add_host(s, request->hosts[i], err);
    if (ok)
        inherit(s, issuer);
    ok = ok && sign(s, issuer, issued, err);
    free_subject(s);
    free_subject(issuer);
    return ok;
}

void key_pair_free(struct key_pair *pair)
{
    buffer_free(&pair->certificate);
    tls_wipe(&pair->key);
}
