/* The limits of a request, which clients and servers both check. */
#pragma once

enum {
    LOCK_NAME_MAX = 1024,
    LOCK_VALUE_MAX = 4096,
    LOCK_OWNER_MAX = 1024,
    OWNER_DEPTH_MAX = 32,
    LOCK_ID_MAX = 64,
    LOCK_LABEL_MAX = 256, /* And a host's name. */
    LOCK_WEIGHT_MAX = 1000000000,
    SLOTS_MAX = 10000,
    TTL_MIN_MS = 100,
    TTL_DEFAULT_MS = 10000,
    TTL_MAX_MS = 60000,
    AT_LEAST_MAX_MS = 24 * 3600 * 1000,
    FAILOVER_WAIT_MS = 5000, /* How long a request waits for a majority before NOQUORUM. */
};
