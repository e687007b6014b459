/* Gives each node the real time service, with a system clock and NTP servers to go with it, and
 * checks that its time is honest: it never goes back, and its interval holds the reference. */
#pragma once

#include "sim/machine.h"
#include "sim/time/servers.h"

struct machine_clocks {
    struct clocks *clocks;
    struct machine *machine;
    struct time_config config;  /* For its next start. */
    struct utc_time system_was; /* Its system clock was last set to this, at `set_at`. */
    struct mono_time set_at;
    bool offline; /* It cannot reach the servers. */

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
    struct time_servers servers;
    struct machine_clocks machines[MACHINES_MAX];
    struct list packets;
    bool running; /* The nodes have their time services. */
};

/* NULL if the world has none. */
struct clocks *clocks_find(struct world *w);
/* Adds them to the world if need be. */
struct clocks *clocks_need(struct world *w);
/* Starts the time service on each node, now and whenever the node starts. */
void clocks_run(struct clocks *c);

struct machine_clocks *clocks_of(struct clocks *c, struct machine *m);
/* Sets its system clock so far ahead of UTC. It then drifts with the hardware clock. */
void clocks_set_skew(struct machine_clocks *m, struct span skew);
/* Changes the rate of its hardware clock, with no jump. */
void clocks_set_drift(struct machine_clocks *m, int ppm);
/* The battery clock that times the sleep is wrong by up to a second. */
void clocks_sleep(struct machine_clocks *m, struct span length);

struct utc_time clocks_utc(const struct clocks *c);
struct utc_time clocks_system(const struct machine_clocks *m);
/* Returns REFERENCE_NONE for a machine that is down or asleep. */
enum time_reference clocks_read(struct machine_clocks *m, struct time_reading *reading);
