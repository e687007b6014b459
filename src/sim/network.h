/* Connections that behave as TCP's do: in order, late while packets are dropped, and ended by a
 * close or a reset that the other side may learn of much later. */
#pragma once

#include "sim/world.h"

struct end;

struct end_handlers {
    void (*on_data)(struct end *e, struct bytes data);
    /* No more will come. The owner must still close its end. */
    void (*on_end)(struct end *e, bool reset);
};

struct end {
    struct world *world;
    struct site *site;
    struct end *far;
    const struct end_handlers *handlers;
    void *owner;
    bool closed;

    /* The network's own. */
    struct connection *connection;
    bool deaf;
    struct buffer inbound; /* Segments on their way here. */
    size_t taken;
    struct mono_time last_arrival;
    struct alarm alarm;
};

/* The caller sets the owner and the handlers. If no node runs there, a reset follows. */
struct end *network_connect(struct world *w, struct site *from, struct machine *to);
void network_send(struct end *e, struct bytes data);
/* What was sent still arrives. */
void network_close(struct end *e);
/* What has not yet arrived is lost. */
void network_abort(struct end *e);
void network_set_reading(struct end *e, bool reading);

/* Ends every connection of a process that has gone. */
void network_close_site(struct world *w, const struct site *site, bool abort);
/* Breaks the connections between two sites. `b` is told only after `unaware`. */
void network_reset_between(struct world *w, const struct site *a, const struct site *b,
                           struct span unaware);

/* Drops, or again carries, what `from` sends to `to`. */
void network_set_cut(struct world *w, struct site *from, const struct site *to, bool cut);
/* Call when a site may be able to receive again. */
void network_wake(struct world *w);
void network_free(struct world *w);
