#include "client/connection.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "os/socket_owner.h"
#include "os/tcp.h"
#include "wire/resp.h"

enum { READ_SIZE = 4096, ENCRYPTED_READ_SIZE = 16 * 1024, REPLY_MAX = 16 << 20 };

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static bool system_error(struct error *err)
{
    return error_set(err, "%s", strerror(errno));
}

bool connection_open(struct connection *c, const struct endpoint *endpoint,
                     struct tls_credentials *credentials, unsigned attempt, struct error *err)
{
    BATON_ASSERT(!connection_is_open(c));
    const union socket_address *to = &endpoint->found[endpoint->next];
    c->refused = !credentials && !socket_address_is_loopback(to);
    if (c->refused)
        return error_set(err, "it is not on loopback, so it needs --key FILE or a certificate");
    if ((c->fd = tcp_dial(to)) < 0)
        return system_error(err);
    if (credentials)
        c->tls = tls_connect(credentials, endpoint->address.host, attempt, &c->wire);

    /* Only RESP3 tells a map from a list. This travels with the first command. */
    resp_put_array(&c->out, 2);
    resp_put_text(&c->out, "HELLO");
    resp_put_text(&c->out, "3");
    c->greeting = true;
    return true;
}

/* While the connection is being made, send() says EAGAIN; if that fails, it says why. */
bool connection_flush(struct connection *c, struct error *err)
{
    struct buffer *out = c->tls ? &c->wire : &c->out;
    if (c->tls)
        tls_send(c->tls, &c->out, &c->wire);
    if (out->size == 0)
        return true;
    ssize_t sent = send(c->fd, out->data, out->size, MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN || system_error(err);
    buffer_consume(out, (size_t)sent);
    return true;
}

static bool decrypt(struct connection *c, struct bytes data, struct error *err)
{
    size_t before = c->in.size;
    enum tls_result result = tls_receive(c->tls, data, &c->in, &c->wire, err);
    if (result == TLS_ENDED) /* Its last words count. The socket's own end follows. */
        return c->in.size > before || error_set(err, "it closed the connection");
    c->refused = result == TLS_REFUSED;
    if (result == TLS_OK)
        return connection_flush(c, err);
    connection_flush(c, &(struct error){""}); /* So that the node can log the cause too. */
    return false;
}

static bool receive(struct connection *c, struct error *err)
{
    buffer_consume(&c->in, c->taken);
    c->taken = 0;
    if (c->in.size > REPLY_MAX)
        return error_set(err, "its reply is longer than %d MB", REPLY_MAX >> 20);
    char encrypted[ENCRYPTED_READ_SIZE];
    char *room = c->tls ? encrypted : buffer_reserve(&c->in, READ_SIZE);
    ssize_t got = recv(c->fd, room, c->tls ? sizeof encrypted : c->in.capacity - c->in.size, 0);
    if (got < 0)
        return errno == EAGAIN || system_error(err);
    if (got == 0)
        return error_set(err, "it closed the connection");
    if (c->tls)
        return decrypt(c, (struct bytes){room, (size_t)got}, err);
    c->in.size += (size_t)got;
    return true;
}

static bool take_value(struct connection *c, struct bytes *value, struct error *err)
{
    struct bytes rest = bytes_skip(buffer_bytes(&c->in), c->taken);
    *value = (struct bytes){0};
    struct bytes unread = bytes_skip(rest, c->scanned);
    if (c->scanned == 0)
        c->wanted = 1;
    enum resp_result result = resp_skip(&unread, &c->wanted);
    if (result == RESP_MALFORMED)
        return error_set(err, "it is not a baton node");
    c->scanned = rest.size - unread.size;
    if (result == RESP_OK) {
        *value = (struct bytes){rest.data, c->scanned};
        c->taken += c->scanned;
        c->scanned = 0;
    }
    return true;
}

bool connection_step(struct connection *c, struct bytes *reply, struct error *err)
{
    if (!connection_flush(c, err) || !receive(c, err) || !take_value(c, reply, err))
        return false;
    if (c->greeting && reply->size > 0) {
        /* A refused greeting stands in for the first reply: it says why we are not welcome. */
        if (reply->data[0] == '-')
            return true;
        c->greeting = false;
        if (!take_value(c, reply, err))
            return false;
    }
    /* Whatever follows would be taken for the reply to the next command. */
    return reply->size == 0 || c->taken == c->in.size ||
           error_set(err, "it sent more than was asked for");
}

struct pollfd connection_pollfd(const struct connection *c)
{
    size_t unsent = c->tls ? c->wire.size : c->out.size;
    return (struct pollfd){.fd = c->fd, .events = unsent ? POLLIN | POLLOUT : POLLIN};
}

void connection_keep_alive(struct connection *c)
{
    set_option(c->fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(c->fd, IPPROTO_TCP, TCP_KEEPIDLE, 5);
    set_option(c->fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(c->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 10000);
}

void connection_close(struct connection *c)
{
    if (connection_is_open(c))
        close(c->fd);
    tls_free(c->tls); /* Silently: after a fork, the connection lives on in the parent. */
    buffer_free(&c->wire);
    buffer_free(&c->out);
    buffer_free(&c->in);
    *c = CONNECTION_CLOSED;
}
