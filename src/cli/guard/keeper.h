/* The keeper: `baton lock` itself while the command runs. It renews the lease, and directs the
 * guardian. */
#pragma once

#include "cli/guard/guardian.h"

/* Runs the job under the lease that `holder` has, and releases it. The outcome's status is the one
 * to exit with. Call descendants_adopt() first. */
struct outcome keeper_run(struct contender *holder, const struct job *job);
