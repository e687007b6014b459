#include <stdlib.h>

#include "base/memory.h"
#include "tls/parts.h"

/* TLS 1.3 alone. ECDHE-PSK without PSK means that a shared key, too, only authenticates a fresh key
 * agreement, which is what gives forward secrecy. */
#define PRIORITY                                                                            \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:-CIPHER-ALL:+AES-128-GCM:+CHACHA20-POLY1305:-GROUP-ALL:" \
    "+GROUP-X25519:+GROUP-SECP256R1:+GROUP-SECP384R1:+ECDHE-PSK"

static bool read_keys(const struct tls_files *files, enum tls_file kind, struct shared_keys *keys,
                      struct error *err)
{
    return !tls_files_has(files, kind) || shared_keys_read(files->paths[kind], keys, err) ||
           error_wrap(err, "%s", tls_file_name(kind));
}

static bool read_pem(const struct tls_files *files, enum tls_file kind, struct buffer *text,
                     struct error *err)
{
    return tls_read_pem(files->paths[kind], text, err) ||
           error_wrap(err, "%s", tls_file_name(kind));
}

static bool set_trust(struct tls_credentials *c, const char *path, struct bytes pem,
                      struct error *err)
{
    static const char LIST[] = "-----BEGIN X509 CRL";
    gnutls_datum_t text = tls_datum(pem);
    if (gnutls.certificate_set_x509_trust_mem(c->certificates, &text, GNUTLS_X509_FMT_PEM) <= 0)
        return error_set(err, "tls-ca: %s has no certificate that can be read",
                         text_show_string(path).text);
    c->has_ca = true;
    if (!memmem(pem.data, pem.size, LIST, strlen(LIST)))
        return true;
    return gnutls.certificate_set_x509_crl_mem(c->certificates, &text, GNUTLS_X509_FMT_PEM) > 0 ||
           error_set(err, "tls-ca: the revocation list in %s cannot be read",
                     text_show_string(path).text);
}

static bool set_certificate(struct tls_credentials *c, const struct tls_files *files,
                            struct bytes certificate, struct bytes key, struct error *err)
{
    gnutls_datum_t public = tls_datum(certificate), private = tls_datum(key);
    int status = gnutls.certificate_set_x509_key_mem(c->certificates, &public, &private,
                                                     GNUTLS_X509_FMT_PEM);
    const char *why = status == GNUTLS_E_DECRYPTION_FAILED ? "the key is protected by a password"
                                                           : gnutls.strerror(status);
    return status >= 0 || error_set(err, "cannot use the certificate %s with the key %s: %s",
                                    text_show_string(files->paths[TLS_CERT]).text,
                                    text_show_string(files->paths[TLS_CERT_KEY]).text, why);
}

static bool read_certificates(struct tls_credentials *c, const struct tls_files *files,
                              struct error *err)
{
    struct buffer ca = {0}, certificate = {0}, key = {0};
    bool ok = true;
    tls_must(gnutls.certificate_allocate_credentials(&c->certificates));
    if (tls_files_has(files, TLS_CA))
        ok = read_pem(files, TLS_CA, &ca, err) &&
             set_trust(c, files->paths[TLS_CA], buffer_bytes(&ca), err);
    if (ok && tls_files_has(files, TLS_CERT))
        ok = read_pem(files, TLS_CERT, &certificate, err) &&
             read_pem(files, TLS_CERT_KEY, &key, err) &&
             set_certificate(c, files, buffer_bytes(&certificate), buffer_bytes(&key), err);
    tls_wipe(&ca);
    tls_wipe(&certificate);
    tls_wipe(&key);
    return ok;
}

static struct tls_credentials *new_credentials(const struct tls_files *files, struct error *err)
{
    if (tls_files_has(files, TLS_CERT) != tls_files_has(files, TLS_CERT_KEY)) {
        error_set(err, "tls-cert and tls-key go together; give both");
        return NULL;
    }
    if (!tls_library_load(err))
        return NULL;
    struct tls_credentials *c = mem_alloc(sizeof *c);
    c->users = 1;
    tls_must(gnutls.psk_allocate_server_credentials(&c->key_lookup));
    gnutls.psk_set_server_credentials_function(c->key_lookup, tls_look_up_key);
    if (gnutls.priority_init(&c->priority, PRIORITY, NULL) >= 0)
        return c;
    error_set(err, "this system's GnuTLS does not allow TLS 1.3");
    tls_credentials_release(c);
    return NULL;
}

static bool check_node_files(const struct tls_files *files, struct error *err)
{
    if (tls_files_has(files, TLS_CA) && !tls_files_has(files, TLS_CERT))
        return error_set(err, "tls-ca needs this node's own tls-cert and tls-key");
    return tls_files_has(files, TLS_CA) || tls_files_has(files, TLS_KEY) ||
           error_set(err, "nodes need a way to know each other; set key, or tls-cert, tls-key and "
                          "tls-ca");
}

static bool check_keys_differ(const struct tls_credentials *c, struct error *err)
{
    for (size_t i = 0; i < c->client_keys.count; i++)
        if (shared_keys_find(&c->keys, c->client_keys.all[i].id))
            return error_set(err, "client-key has the cluster's key, so clients could pose as "
                                  "nodes; make another with 'baton keygen FILE'");
    return true;
}

static bool check_node_chain(const struct tls_credentials *c, const struct chain *chain,
                             const char *name, struct error *err)
{
    struct verdict verdict;
    if (!chain_verify(chain, c->certificates, &verdict, err))
        return false;
    if (!verdict.for_node)
        return error_set(err, "the certificate of %s is a client's; a node's allows serverAuth",
                         chain_subject(chain).text);
    struct buffer names = {0}, wanted = {0};
    buffer_printf(&names, " ");
    chain_put_names(chain, &names);
    buffer_printf(&wanted, " %s ", name);
    bool named = strstr(names.data, wanted.data);
    buffer_free(&names);
    buffer_free(&wanted);
    return named || error_set(err, "the certificate of %s does not name this node, %s",
                              chain_subject(chain).text, name);
}

static bool check_own_certificate(struct tls_credentials *c, const char *name, struct error *err)
{
    struct chain chain = {0};
    gnutls_datum_t der;
    bool ok = true;
    while (ok && gnutls.certificate_get_crt_raw(c->certificates, 0, chain.count, &der) == 0)
        ok = chain_append(&chain, &der) ||
             error_set(err, "a chain has at most %d certificates", CHAIN_MAX);
    ok = ok && (!c->has_ca || check_node_chain(c, &chain, name, err));
    if (ok)
        c->expiry = chain_expiry(&chain);
    chain_free(&chain);
    return ok || error_wrap(err, "tls-cert");
}

struct tls_credentials *tls_credentials_of_node(const struct tls_files *files, const char *name,
                                                struct error *err)
{
    struct tls_credentials *c = check_node_files(files, err) ? new_credentials(files, err) : NULL;
    if (c && read_keys(files, TLS_KEY, &c->keys, err) &&
        read_keys(files, TLS_CLIENT_KEY, &c->client_keys, err) && check_keys_differ(c, err) &&
        (!tls_files_has(files, TLS_CERT) ||
         (read_certificates(c, files, err) && check_own_certificate(c, name, err))))
        return c;
    tls_credentials_release(c);
    return NULL;
}

struct tls_credentials *tls_credentials_of_client(const struct tls_files *files, struct error *err)
{
    bool by_key = tls_files_has(files, TLS_KEY) && !tls_files_has(files, TLS_CERT);
    if (!by_key && !tls_files_has(files, TLS_CA)) {
        error_set(err, "a certificate needs tls-ca, to check the nodes' certificates with");
        return NULL;
    }
    struct tls_credentials *c = new_credentials(files, err);
    if (c && (by_key ? read_keys(files, TLS_KEY, &c->keys, err) : read_certificates(c, files, err)))
        return c;
    tls_credentials_release(c);
    return NULL;
}

struct tls_credentials *tls_credentials_share(struct tls_credentials *c)
{
    c->users++;
    return c;
}

void tls_credentials_release(struct tls_credentials *c)
{
    if (!c || --c->users > 0)
        return;
    gnutls.psk_free_server_credentials(c->key_lookup);
    if (c->certificates)
        gnutls.certificate_free_credentials(c->certificates);
    if (c->priority)
        gnutls.priority_deinit(c->priority);
    explicit_bzero(c, sizeof *c);
    free(c);
}

unsigned tls_credentials_attempts(const struct tls_credentials *c)
{
    return c->has_ca ? 1 : (unsigned)c->keys.count;
}

bool tls_credentials_name_nodes(const struct tls_credentials *c)
{
    return c->has_ca;
}

time_t tls_credentials_expiry(const struct tls_credentials *c)
{
    return c->expiry;
}

static void describe_keys(struct buffer *out, const char *what, const struct shared_keys *keys)
{
    for (size_t i = 0; i < keys->count; i++)
        buffer_printf(out, "%s%s %s", out->size ? ", " : "", what, keys->all[i].id);
}

void tls_credentials_describe(const struct tls_credentials *c, struct buffer *out)
{
    describe_keys(out, "key", &c->keys);
    describe_keys(out, "client key", &c->client_keys);
    if (c->certificates)
        buffer_printf(out, "%sa certificate that lasts until %s", out->size ? ", " : "",
                      tls_show_date(c->expiry).text);
}
