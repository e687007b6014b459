/* A simulated cluster with clients that send raw bytes, for the targets that need whole nodes. */
#pragma once

#include "fuzz.h"
#include "sim/machine.h"

enum { RIG_ALGORITHMS = 4 };

struct rig_client {
    struct site site;
    struct end *end; /* NULL once the node has hung up. */
    struct buffer heard;
};

/* The nodes a, b, ... are not yet started. `algorithm` picks a mutex and an election. */
struct world *rig_create(int nodes, unsigned algorithm);
void rig_start(struct world *w);
void rig_run(struct world *w, int ms);

/* Free `heard` when the world is gone. */
void rig_connect(struct world *w, struct rig_client *c, int node);
void rig_send(struct rig_client *c, struct bytes data);
void rig_hang_up(struct rig_client *c);
