/* The workloads, faults and checkers. To add one, write its file, and list it here and in parts.c.
 */
#pragma once

#include "sim/user.h"

/* check/: these draw no random numbers, and change nothing. */
extern const struct part CHECK_GRANTS, CHECK_ANSWERS, CHECK_SURVIVAL, CHECK_AGREEMENT, CHECK_ORDER;
extern const struct part CHECK_CEILING, CHECK_DEADLOCKS, CHECK_PROGRESS;

/* workload/: each decides in start() whether, and how hard, it runs in this world. */
extern const struct part CONTENDERS, CRON_JOBS, SCRIPTS, BALLAST;

/* fault/: CHAOS picks some kinds of fault for this world, and strikes until it is calm. */
extern const struct part CHAOS;
/* Adds, removes and replaces nodes, in some runs. */
extern const struct part OPERATOR;

/* time/: in some worlds it starts the time service, troubles it, and checks it. */
extern const struct part TIME_TROUBLE;

/* Those that hold in any run, whether or not its faults ever stop. */
void parts_add_safety_checks(struct world *w);
void parts_add_workloads(struct world *w);
