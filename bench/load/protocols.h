/* The peers' protocols, for the load engine. */
#pragma once

#include "load/protocol.h"

extern const struct load_protocol LOAD_ETCD, LOAD_ZOOKEEPER, LOAD_REDIS, LOAD_REDIS_WAIT;
