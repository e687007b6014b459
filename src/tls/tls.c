#include "tls/tls.h"

#include <errno.h>
#include <nettle/memops.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tls/parts.h"
#include "wire/refusal.h"

enum { RECORD_MAX = 16 * 1024, HANDSHAKE_MAX = 32 * 1024 };

struct tls {
    gnutls_session_t session;
    struct bytes input; /* These two are set for the length of a call. */
    struct buffer *wire;
    enum { SHAKING, ESTABLISHED, FINISHED } stage;
    bool dialled, heard;

    struct tls_credentials *credentials;
    gnutls_psk_client_credentials_t offer;
    char *host;

    char key_id[KEY_ID_DIGITS + 1]; /* The key that both ends have, if any. */
    bool certified;
    enum tls_standing standing;
    struct buffer node_names;

    struct error *err; /* For callbacks. One that refuses sets this, and the alert. */
    bool refusing;
    gnutls_alert_description_t alert;
};

static ssize_t pull(gnutls_transport_ptr_t context, void *room, size_t size)
{
    struct tls *t = context;
    if (t->input.size == 0) {
        errno = EAGAIN;
        return -1;
    }
    size = size < t->input.size ? size : t->input.size;
    memcpy(room, t->input.data, size);
    t->input = bytes_skip(t->input, size);
    return (ssize_t)size;
}

static ssize_t push(gnutls_transport_ptr_t context, const giovec_t *parts, int count)
{
    struct tls *t = context;
    size_t before = t->wire->size;
    for (int i = 0; i < count; i++)
        buffer_append(t->wire, parts[i].iov_base, parts[i].iov_len);
    return (ssize_t)(t->wire->size - before);
}

static const struct shared_key *find_key(const struct tls_credentials *c, const char *id)
{
    const struct shared_key *key = shared_keys_find(&c->keys, id);
    return key ? key : shared_keys_find(&c->client_keys, id);
}

static enum tls_standing standing_of_key(const struct tls_credentials *c, const char *id)
{
    return shared_keys_find(&c->keys, id) ? TLS_CLUSTER_KEY
           : find_key(c, id)              ? TLS_CLIENT
                                          : TLS_STRANGER;
}

static int refuse(struct tls *t, gnutls_alert_description_t alert)
{
    t->refusing = true;
    t->alert = alert;
    return -1;
}

int tls_look_up_key(gnutls_session_t session, const char *id, gnutls_datum_t *secret)
{
    struct tls *t = gnutls.session_get_ptr(session);
    const struct shared_key *key = find_key(t->credentials, id);
    if (!key) {
        error_set(t->err, "it has a wrong key (id %s), not one of this node's",
                  text_show_string(id).text);
        return refuse(t, GNUTLS_A_UNKNOWN_PSK_IDENTITY);
    }
    memcpy(t->key_id, key->id, sizeof t->key_id);
    *secret = (gnutls_datum_t){(*gnutls.malloc)(SECRET_BYTES), SECRET_BYTES};
    BATON_ASSERT(secret->data);
    memcpy(secret->data, key->secret, SECRET_BYTES);
    return 0;
}

static bool read_chain(const struct tls *t, struct chain *chain, struct error *err)
{
    return chain_of_peer(chain, t->session, err) &&
           (chain->count > 0 || !t->dialled || error_set(err, "it has no certificate"));
}

static bool judge_chain(struct tls *t, const struct chain *chain, struct verdict *verdict)
{
    if (!chain_verify(chain, t->credentials->certificates, verdict, t->err))
        return false;
    if (t->dialled && !verdict->for_node)
        return error_set(t->err, "the certificate of %s is a client's, not a node's",
                         chain_subject(chain).text);
    if (t->host && !gnutls.x509_crt_check_hostname(chain->all[0], t->host))
        return error_set(t->err,
                         "the certificate of %s is not valid for the host %s; use a name or "
                         "address that it lists",
                         chain_subject(chain).text, text_show_string(t->host).text);
    if (verdict->for_node)
        chain_put_names(chain, &t->node_names);
    t->certified = true;
    return true;
}

/* One who calls without a certificate stays a stranger, and may yet send a password. */
static int verify_certificate(gnutls_session_t session)
{
    struct tls *t = gnutls.session_get_ptr(session);
    struct chain chain = {0};
    struct verdict verdict = {.alert = GNUTLS_A_BAD_CERTIFICATE};
    bool ok = read_chain(t, &chain, t->err) && (!chain.count || judge_chain(t, &chain, &verdict));
    chain_free(&chain);
    return ok ? 0 : refuse(t, verdict.alert);
}

static struct tls *new_tls(struct tls_credentials *credentials, unsigned flags)
{
    struct tls *t = mem_alloc(sizeof *t);
    t->credentials = tls_credentials_share(credentials);
    tls_must(gnutls.init(&t->session, flags | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS));
    tls_must(gnutls.priority_set(t->session, credentials->priority));
    gnutls.session_set_ptr(t->session, t);
    gnutls.transport_set_ptr(t->session, t);
    gnutls.transport_set_pull_function(t->session, pull);
    gnutls.transport_set_vec_push_function(t->session, push);
    gnutls.handshake_set_timeout(t->session, 0); /* The caller keeps the time. */
    gnutls.handshake_set_max_packet_length(t->session, HANDSHAKE_MAX);
    if (credentials->has_ca)
        gnutls.session_set_verify_function(t->session, verify_certificate);
    return t;
}

struct tls *tls_accept(struct tls_credentials *credentials)
{
    struct tls *t = new_tls(credentials, GNUTLS_SERVER);
    tls_must(gnutls.credentials_set(t->session, GNUTLS_CRD_PSK, credentials->key_lookup));
    if (credentials->certificates)
        tls_must(
            gnutls.credentials_set(t->session, GNUTLS_CRD_CERTIFICATE, credentials->certificates));
    if (credentials->has_ca) {
        gnutls.certificate_server_set_request(t->session, GNUTLS_CERT_REQUEST);
        /* Told our CAs, a client would hold back a foreign certificate, and not learn its fault. */
        gnutls.certificate_send_x509_rdn_sequence(t->session, 1);
    }
    return t;
}

static void offer_key(struct tls *t, const struct shared_key *key)
{
    gnutls_datum_t secret = {(unsigned char *)key->secret, SECRET_BYTES};
    memcpy(t->key_id, key->id, sizeof t->key_id);
    tls_must(gnutls.psk_allocate_client_credentials(&t->offer));
    tls_must(gnutls.psk_set_client_credentials(t->offer, key->id, &secret, GNUTLS_PSK_KEY_RAW));
    tls_must(gnutls.credentials_set(t->session, GNUTLS_CRD_PSK, t->offer));
}

struct tls *tls_connect(struct tls_credentials *credentials, const char *host, unsigned attempt,
                        struct buffer *wire)
{
    struct tls *t =
        new_tls(credentials, GNUTLS_CLIENT | GNUTLS_KEY_SHARE_TOP | GNUTLS_FORCE_CLIENT_CERT);
    t->dialled = true;
    t->host = host ? mem_strdup(host) : NULL;
    if (credentials->has_ca)
        tls_must(
            gnutls.credentials_set(t->session, GNUTLS_CRD_CERTIFICATE, credentials->certificates));
    else
        offer_key(t, &credentials->keys.all[attempt % credentials->keys.count]);
    t->wire = wire;
    gnutls.handshake(t->session); /* Any failure shows again at the next step. */
    return t;
}

void tls_free(struct tls *t)
{
    if (!t)
        return;
    gnutls.deinit(t->session);
    if (t->offer)
        gnutls.psk_free_client_credentials(t->offer);
    tls_credentials_release(t->credentials);
    buffer_free(&t->node_names);
    free(t->host);
    free(t);
}

static enum tls_result explain_alert(const struct tls *t, struct error *err)
{
    gnutls_alert_description_t alert = gnutls.alert_get(t->session);
    const char *fault =
        alert == GNUTLS_A_UNKNOWN_CA            ? "it was not signed by a CA that is trusted there"
        : alert == GNUTLS_A_CERTIFICATE_EXPIRED ? "it has expired, or is not valid yet"
        : alert == GNUTLS_A_CERTIFICATE_REVOKED ? "it has been revoked"
        : alert == GNUTLS_A_BAD_CERTIFICATE     ? "it is not valid for this name or this use"
                                                : NULL;
    const char *name = gnutls.alert_get_name(alert);
    if (fault) {
        error_set(err, "it refuses our certificate: %s", fault);
    } else if (alert == GNUTLS_A_UNKNOWN_PSK_IDENTITY) {
        error_set(err, "wrong key: it does not have the key with id %s", t->key_id);
    } else if (alert == GNUTLS_A_HANDSHAKE_FAILURE && t->dialled && !t->offer) {
        error_set(err, "it takes a shared key, not a certificate");
    } else {
        error_set(err, "it ended TLS with the alert '%s'", name ? name : "unknown");
        return TLS_BROKEN;
    }
    return TLS_REFUSED;
}

static enum tls_result fail(struct tls *t, int status, struct error *err)
{
    bool shaking = t->stage == SHAKING;
    t->stage = FINISHED;
    if (status == GNUTLS_E_FATAL_ALERT_RECEIVED)
        return explain_alert(t, err);
    if (!t->refusing && shaking && !t->dialled && !t->credentials->certificates && !t->key_id[0] &&
        (status == GNUTLS_E_NO_CIPHER_SUITES || status == GNUTLS_E_INSUFFICIENT_CREDENTIALS)) {
        error_set(err, "it speaks TLS without the shared key, and this node has no certificate");
        refuse(t, GNUTLS_A_HANDSHAKE_FAILURE);
    }
    if (t->refusing) {
        gnutls.alert_send(t->session, GNUTLS_AL_FATAL, t->alert);
        return TLS_REFUSED;
    }
    gnutls.alert_send_appropriate(t->session, status);
    error_set(err, "%s: %s", shaking ? "the TLS handshake failed" : "a TLS record was damaged",
              gnutls.strerror(status));
    return TLS_BROKEN;
}

/* A key that was only named has proved nothing. */
static int establish(struct tls *t)
{
    if (gnutls.auth_get_type(t->session) != GNUTLS_CRD_PSK)
        t->key_id[0] = '\0';
    t->standing = t->certified ? TLS_CLIENT : standing_of_key(t->credentials, t->key_id);
    if (t->dialled && t->standing == TLS_STRANGER)
        return GNUTLS_E_INSUFFICIENT_CREDENTIALS;
    t->stage = ESTABLISHED;
    return 0;
}

/* Returns 0, GNUTLS_E_SESSION_EOF, or an error that may not be fatal. */
static int step(struct tls *t, struct buffer *plain)
{
    if (t->stage == SHAKING) {
        int status = gnutls.handshake(t->session);
        return status < 0 ? status : establish(t);
    }
    /* With this much room a record comes out whole, so GnuTLS holds nothing back. */
    ssize_t size = gnutls.record_recv(t->session, buffer_reserve(plain, RECORD_MAX), RECORD_MAX);
    if (size <= 0)
        return size < 0 ? (int)size : GNUTLS_E_SESSION_EOF;
    plain->size += (size_t)size;
    return 0;
}

enum tls_result tls_receive(struct tls *t, struct bytes input, struct buffer *plain,
                            struct buffer *wire, struct error *err)
{
    bool first = !t->heard;
    t->heard = true;
    t->input = input;
    t->wire = wire;
    t->err = err;
    if (first && t->dialled && refusal_read(input, err)) {
        t->stage = FINISHED;
        return TLS_REFUSED;
    }
    if (t->stage == FINISHED) {
        error_set(err, "TLS has ended");
        return TLS_BROKEN;
    }
    while (t->input.size > 0) {
        size_t before = t->input.size;
        int status = step(t, plain);
        if (status == GNUTLS_E_SESSION_EOF && t->stage == ESTABLISHED)
            return TLS_ENDED;
        if (status < 0 && (gnutls.error_is_fatal(status) || t->input.size == before))
            return fail(t, status, err);
    }
    return TLS_OK;
}

bool tls_is_established(const struct tls *t)
{
    return t->stage == ESTABLISHED;
}

void tls_send(struct tls *t, struct buffer *plain, struct buffer *wire)
{
    if (t->stage != ESTABLISHED)
        return;
    t->wire = wire;
    for (struct bytes rest = buffer_bytes(plain); rest.size > 0;) {
        ssize_t size = gnutls.record_send(t->session, rest.data, rest.size);
        if (size < 0) { /* Nothing may follow a gap. The other end times out, or we fail to read. */
            t->stage = FINISHED;
            break;
        }
        rest = bytes_skip(rest, (size_t)size);
    }
    plain->size = 0;
}

void tls_say_goodbye(struct tls *t, struct buffer *wire)
{
    t->wire = wire;
    if (t->stage == ESTABLISHED)
        gnutls.bye(t->session, GNUTLS_SHUT_WR);
    t->stage = FINISHED;
}

enum tls_standing tls_standing(const struct tls *t)
{
    return t->standing;
}

const char *tls_node_names(const struct tls *t)
{
    return t->node_names.data ? t->node_names.data : "";
}

const char *tls_find_password(const struct tls_credentials *credentials, struct bytes password)
{
    struct shared_key given;
    const struct shared_key *key =
        shared_key_parse(password, &given) ? find_key(credentials, given.id) : NULL;
    bool right = key && memeql_sec(key->secret, given.secret, SECRET_BYTES);
    explicit_bzero(&given, sizeof given);
    return right ? key->id : NULL;
}

bool tls_check_password(struct tls *t, const struct tls_credentials *current, struct bytes password)
{
    const char *id = tls_find_password(current, password);
    if (id && standing_of_key(current, id) >= t->standing) {
        t->standing = standing_of_key(current, id);
        memcpy(t->key_id, id, sizeof t->key_id);
    }
    return id != NULL;
}

bool tls_still_stands(const struct tls *t, const struct tls_credentials *current, struct error *err)
{
    if (t->key_id[0] && standing_of_key(current, t->key_id) < t->standing)
        return error_set(err, "its key (id %s) has been withdrawn", t->key_id);
    if (!t->certified)
        return true;
    if (!current->has_ca)
        return error_set(err, "certificates are no longer accepted");
    struct chain chain = {0};
    struct verdict verdict;
    bool stands =
        read_chain(t, &chain, err) && chain_verify(&chain, current->certificates, &verdict, err);
    chain_free(&chain);
    return stands;
}
