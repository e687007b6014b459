/* The inside of the time driver, shared by its parts. */
#pragma once

#include <stdio.h>

#include "daemon/time/driver.h"
#include "daemon/time/key_exchange.h"
#include "daemon/time/page_file.h"
#include "daemon/time/receiver.h"
#include "daemon/time/udp.h"

/* The way to one source. */
struct route {
    struct time_driver *driver;
    const struct time_source *spec;
    size_t index;
    uv_timer_t *start; /* Connecting waits a turn, since the service must not be called back. */
    unsigned attempt;
    struct net_lookup *lookup;
    struct ke_credentials *trust;
    struct ke_connection *exchange;
    struct nts_session *session; /* Between the key exchange and the socket. */
    union socket_address chosen; /* Of the name's addresses. No other route takes the same. */
    union socket_address remote; /* Where NTP goes. Its family is 0 until that is known. */
    struct udp *socket;
    struct udp *broadcasts;
    struct receiver *receiver;
};

struct broadcaster {
    struct time_driver *driver;
    const struct time_source *spec;
    union socket_address to;
    uv_timer_t *timer;
    bool has_failed;
};

struct listener {
    struct udp *socket; /* NULL if we do not serve. */
    int family;
    struct ntp_server server;
    struct ke_credentials *credentials;
    struct ke_server *key_server;
    struct broadcaster broadcasters[TIME_BROADCASTS_MAX];
};

struct time_driver {
    uv_loop_t *loop;
    struct time_driver_options options;
    const struct time_config *config;
    struct time_service *service;
    struct ntp_keys keys;
    struct route *routes;
    struct listener listener;
    struct page_file *page;
    FILE *measurements;
    uv_timer_t *steering;
    bool steering_fails;
};

void driver_log(struct time_driver *d, const char *format, ...) PRINTF_LIKE(2, 3);
void driver_random(void *context, void *out, size_t size);

void route_connect(struct route *r, unsigned attempt);
void route_send(struct route *r, struct bytes packet);
void route_close(struct route *r);
/* The peer that has this address, if we reach it through the listener's socket. */
struct route *route_of_peer(struct time_driver *d, const union socket_address *address);

bool listener_open(struct time_driver *d, struct error *err);
void listener_close(struct time_driver *d);
