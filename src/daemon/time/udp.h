/* A UDP socket that knows, from the kernel, when each packet came and went. */
#pragma once

#include "base/bytes.h"
#include "base/units.h"
#include "daemon/time/net.h"

enum { UDP_BATCH = 32 };

struct datagram {
    struct bytes packet;
    struct mono_time arrived; /* No earlier than it really did. */
    union socket_address from;
    struct msghdr *message;
};

struct udp_reply {
    const struct datagram *request;
    struct bytes packet;
};

struct udp_handlers {
    void *context;
    /* Each turn of the loop takes one batch, so that a flood cannot starve the other sockets. */
    void (*received)(void *context, const struct datagram *batch, size_t count);
    /* Only for a connected socket. `at` is no later than the last packet really left. */
    void (*sent)(void *context, struct mono_time at);
    void (*failed)(void *context, int error_number);
};

struct udp;

struct udp *udp_connect(uv_loop_t *loop, const union socket_address *to,
                        struct udp_handlers handlers, struct error *err);
/* With `shared`, other sockets may have the same port. A multicast group is joined on `interface`,
 * which may be NULL. */
struct udp *udp_listen(uv_loop_t *loop, const union socket_address *at, bool shared,
                       const char *interface, struct udp_handlers handlers, struct error *err);
/* Takes NULL, and may be called from a handler. */
void udp_close(struct udp *u);

/* `to` is NULL on a connected socket. Sets errno if it fails. */
bool udp_send(struct udp *u, const union socket_address *to, struct bytes packet);
/* Each goes from the address to which its request was sent. At most UDP_BATCH. */
void udp_reply(struct udp *u, const struct udp_reply *replies, size_t count);
