#include "daemon/http/admission.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "os/socket_owner.h"
#include "tls/https.h"

struct caller {
    struct list link; /* In no list once it has been pushed out. */
    int fd;
    gnutls_session_t session;            /* NULL without HTTPS. */
    struct tls_credentials *credentials; /* Those that the session began with. */
};

bool admission_open(struct admission *a, struct gate *gate, const struct address *address,
                    bool https, struct error *err)
{
    *a = (struct admission){
        .address = *address, .https = https, .owners = -1, .refusals = &gate->refusals};
    list_init(&a->strangers);
    list_init(&a->admitted);
    if (gate->credentials) {
        a->credentials = tls_credentials_share(gate->credentials);
        return true;
    }
    a->owners = socket_owner_open();
    return a->owners >= 0 || error_set(err, "cannot open a netlink socket: %s", strerror(errno));
}

void admission_close(struct admission *a)
{
    tls_credentials_release(a->credentials);
    tls_credentials_release(a->offered);
    if (a->owners >= 0)
        close(a->owners);
}

void admission_offer(struct admission *a, struct tls_credentials *credentials)
{
    tls_credentials_release(atomic_exchange(&a->offered, tls_credentials_share(credentials)));
}

static void take_offer(struct admission *a)
{
    struct tls_credentials *fresh = atomic_exchange(&a->offered, NULL);
    if (!fresh)
        return;
    tls_credentials_release(a->credentials);
    a->credentials = fresh;
}

static void strike_off(struct admission *a, struct caller *c)
{
    a->count -= !list_empty(&c->link);
    list_remove(&c->link);
}

/* The library's timeout starts afresh at every byte. Without this, a few callers who never finish a
 * request would keep out the scraper. */
static void make_room(struct admission *a)
{
    const struct list *from = list_empty(&a->strangers) ? &a->admitted : &a->strangers;
    struct caller *oldest = CONTAINER_OF(from->next, struct caller, link);
    shutdown(oldest->fd, SHUT_RDWR);
    strike_off(a, oldest);
}

static struct caller *new_caller(struct admission *a, struct MHD_Connection *connection)
{
    struct caller *c = mem_alloc(sizeof *c);
    c->fd = mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (a->count == CALLERS_MAX)
        make_room(a);
    a->count++;
    list_insert_before(&a->strangers, &c->link);
    if (a->https) {
        take_offer(a);
        c->credentials = tls_credentials_share(a->credentials);
        c->session =
            mhd.get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
        https_prepare(c->session, c->credentials);
    }
    return c;
}

void admission_on_connection(void *admission, struct MHD_Connection *connection, void **caller,
                             enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *caller = new_caller(admission, connection);
        return;
    }
    struct caller *c = *caller;
    strike_off(admission, c);
    if (c->session) /* The library frees the session only after this. */
        gnutls.credentials_clear(c->session);
    tls_credentials_release(c->credentials);
    free(c);
}

/* A hostile site can point a name of its own at this address, and so have a visitor's browser read
 * the page for it. It cannot do that with a number, or with a name that is ours. */
static bool is_own_host(const struct admission *a, const char *header)
{
    struct address named;
    struct in6_addr number;
    if (!address_parse(header, HTTP_DEFAULT_PORT, &named, &(struct error){""}))
        return false;
    return inet_pton(AF_INET, named.host, &number) == 1 ||
           inet_pton(AF_INET6, named.host, &number) == 1 ||
           strcasecmp(named.host, "localhost") == 0 ||
           strcasecmp(named.host, a->address.host) == 0 ||
           (a->https && https_serves_host(a->credentials, named.host));
}

/* Like the checks below, it returns 200 or the status of the refusal. */
static unsigned check_host(const struct admission *a, struct MHD_Connection *connection,
                           struct error *why)
{
    const char *host =
        mhd.lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
    if (!host || is_own_host(a, host)) /* Only HTTP/1.0 gets here without one, and no browser. */
        return MHD_HTTP_OK;
    error_set(why,
              "the Host '%s' is not this node's; use its address, localhost, the name in --http, "
              "or a name in its certificate",
              text_show_string(host).text);
    return MHD_HTTP_FORBIDDEN;
}

/* Leaves `why` empty if the caller has offered nothing, as a browser does at first. */
static unsigned check_credentials(const struct admission *a, const struct caller *c,
                                  struct MHD_Connection *connection, struct error *why)
{
    if (c->session && https_is_certified(c->session, a->credentials, why))
        return MHD_HTTP_OK;
    char *password = NULL, *user = mhd.basic_auth_get_username_password(connection, &password);
    bool right = password && tls_find_password(a->credentials, bytes_of(password));
    if (password) {
        explicit_bzero(password, strlen(password));
        error_set(why, "the password is wrong");
    }
    mhd.free(password);
    mhd.free(user);
    return right ? MHD_HTTP_OK : MHD_HTTP_UNAUTHORIZED;
}

static unsigned check_caller(const struct admission *a, const struct caller *c,
                             struct MHD_Connection *connection, struct error *why)
{
    if (a->credentials)
        return check_credentials(a, c, connection, why);
    return gate_admits_user(a->owners, c->fd, why) ? MHD_HTTP_OK : MHD_HTTP_FORBIDDEN;
}

struct refusal {
    struct refusals *refusals;
    union socket_address other;
    struct error why;
};

static void log_refusal(struct node *node, void *refusal)
{
    struct refusal *r = refusal;
    refusals_note(r->refusals, &node->host, "refused HTTP on", &r->other, r->why.text);
}

bool admission_check(struct admission *a, struct answer *answer, bool open)
{
    struct caller *c =
        mhd.get_connection_info(answer->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
            ->socket_context;
    struct refusal r = {.refusals = a->refusals};
    take_offer(a);
    answer->status = check_host(a, answer->connection, &r.why);
    if (answer->status == MHD_HTTP_OK && !open)
        answer->status = check_caller(a, c, answer->connection, &r.why);
    if (answer->status == MHD_HTTP_OK) {
        if (!open && !list_empty(&c->link)) {
            list_remove(&c->link);
            list_insert_before(&a->admitted, &c->link);
        }
        return true;
    }
    if (r.why.text[0]) {
        getpeername(c->fd, &r.other.any, &(socklen_t){sizeof r.other});
        bridge_run(answer->bridge, log_refusal, &r);
        buffer_printf(&answer->body, "Refused: %s.\n", r.why.text);
    }
    if (answer->status == MHD_HTTP_UNAUTHORIZED)
        buffer_printf(&answer->body,
                      "Show a client certificate, or give a line of the key file as the "
                      "password, with any user name.\n");
    return false;
}
