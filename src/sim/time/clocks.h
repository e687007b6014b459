/* Gives each node the real time service, with a system clock and NTP servers to go with it, and
 * checks that its time is honest: it never goes back, and its interval holds the reference. */
#pragma once

#include "sim/machine.h"

enum { TIME_SERVERS = 4 };

struct time_server {
    struct span wrong;      /* How far ahead of UTC it is, without knowing. */
    struct span dispersion; /* How wrong it says that it may be. */
    uint8_t stratum;
    uint32_t kiss;
    bool silent;
    struct ntp_server ntp;
};

struct machine_clocks {
    struct clocks *clocks;
    struct machine *machine;
    struct time_config config; /* For its next start. */
    struct span skew;          /* Its system clock minus UTC. */
    bool offline;              /* It cannot reach the servers. */

    struct time_service *service;
    struct span suspended, sleeping;
    struct utc_time last_now; /* 0 until it has a time. */
    uint64_t timed_roster;    /* The version of its roster when it last set its clock. */
};

struct clocks {
    struct world *world;
    struct rng rng;
    struct utc_time epoch;    /* UTC at true time 0. */
    struct mono_time leap_at; /* When UTC repeats a second. */
    struct time_server servers[TIME_SERVERS];
    struct machine_clocks machines[MACHINES_MAX];
    struct list packets;
};

/* Add it before the machines start. */
extern const struct part CLOCKS;

struct machine_clocks *clocks_of(struct clocks *c, struct machine *m);
/* Before the machine's first start. `poll` is NULL for the default. */
void clocks_use_servers(struct machine_clocks *m, int count, const char *poll);
/* Changes the rate of its hardware clock, with no jump. */
void clocks_set_drift(struct machine_clocks *m, int ppm);
/* The battery clock that times the sleep is wrong by up to a second. */
void clocks_sleep(struct machine_clocks *m, struct span length);

struct utc_time clocks_utc(const struct clocks *c);
/* Returns REFERENCE_NONE for a machine that is down or asleep. */
enum time_reference clocks_read(struct machine_clocks *m, struct time_reading *reading);
