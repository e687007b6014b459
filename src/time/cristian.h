/* Cristian's algorithm: ask one server several times, and trust the shortest round trip. The
 * server's time is then known to within half of it, less the least time that a packet takes. */
#pragma once

#include "time/ntp/client.h"

enum { CRISTIAN_TRIPS = 8 };

/* All zeroes is the start of a series. */
struct cristian {
    unsigned trips;
    struct ntp_measurement shortest;
};

/* Returns true once the series is complete. */
static inline bool cristian_add(struct cristian *c, const struct ntp_measurement *m)
{
    if (c->trips == 0 ||
        exchange_round_trip(&m->exchange).ns < exchange_round_trip(&c->shortest.exchange).ns)
        c->shortest = *m;
    return ++c->trips == CRISTIAN_TRIPS;
}

/* Ends the series, complete or not. Returns false if it is empty. */
static inline bool cristian_take(struct cristian *c, struct ntp_measurement *shortest)
{
    bool any = c->trips > 0;
    *shortest = c->shortest;
    c->trips = 0;
    return any;
}
