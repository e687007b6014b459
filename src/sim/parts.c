#include "sim/parts.h"

void parts_add_safety_checks(struct world *w)
{
    world_add(w, &CHECK_GRANTS);
    world_add(w, &CHECK_ANSWERS);
    world_add(w, &CHECK_SURVIVAL);
    world_add(w, &CHECK_AGREEMENT);
    world_add(w, &CHECK_CEILING);
    world_add(w, &CHECK_ORDER);
    world_add(w, &CHECK_DEADLOCKS);
}

void parts_add_workloads(struct world *w)
{
    world_add(w, &CONTENDERS);
    world_add(w, &CRON_JOBS);
    world_add(w, &SCRIPTS);
    world_add(w, &BALLAST);
    world_add(w, &TIME_TROUBLE);
}
