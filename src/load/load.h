/* A load generator for lock services: one thread, one epoll, and a protocol that is plugged in.
 * Unless a rate is set, each client sends its next request when the last one is answered. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "base/address.h"
#include "load/histogram.h"
#include "tls/credentials.h"

enum load_mode {
    LOAD_CYCLES,   /* Lock and unlock, for `duration`. */
    LOAD_FILL,     /* Take `locks` names, and leave them held until their TTL runs out. */
    LOAD_FAILOVER, /* Cycles, then `signal` to `victim`, then new names until one is granted. */
};

struct load_plan {
    const struct load_protocol *protocol;
    enum load_mode mode;
    const struct address *servers; /* The connections are dealt out among these. */
    size_t server_count;
    struct tls_credentials *credentials; /* NULL for plaintext. */
    int connections;
    int depth;     /* Requests in flight on each connection. Above 1, names must differ. */
    bool one_name; /* All compete for one lock. Otherwise each has its own. */
    bool owners;   /* Each request names an owner, which turns on baton's deadlock detection. */
    int name_size; /* Names are padded to this. */
    int rate;      /* Cycles to start each second, or 0 for as many as are answered. */
    struct span warm_up, duration; /* Only the second is measured. */
    struct span hold, ttl;
    int64_t locks;
    pid_t victim;
    int signal;
};

struct load_result {
    struct span elapsed;
    int64_t grants;
    int64_t handoffs;         /* Grants of the one name to another client than its last holder. */
    struct histogram latency; /* Of a cycle; in a fill, of an acquire. */
    struct span failover;     /* From the signal to the first grant that was asked for after it. */

    /* Broken promises, counted from the first request on. */
    int64_t overlaps;     /* Grants that arrived before the last holder's release was sent. */
    int64_t stale_tokens; /* Tokens no greater than the one before, for the same name. */
    int64_t lost;         /* Releases that found the grant gone. */
};

extern const struct load_protocol LOAD_BATON;

/* Fails if a server cannot be reached, refuses a request or stops answering. */
bool load_run(const struct load_plan *plan, struct load_result *result, struct error *err);

bool load_promises_kept(const struct load_result *result);
json_t *load_report(const struct load_plan *plan, const struct load_result *result);
