/* The distributed mutex algorithms need a link between every two members. */
#pragma once

#include "cluster/views.h"

/* The largest group of `candidates`, this node among them, in which all hear each other. */
node_set mesh_largest(const struct views *v, node_set candidates);
