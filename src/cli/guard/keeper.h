/* The keeper: `baton lock` itself while the command runs. It renews the lease, and directs the
 * guardian. */
#pragma once

#include "cli/guard/guardian.h"

/* Runs the job under the lease that `holder` has, releases it, and returns the exit status. Call
 * descendants_adopt() first. */
int keeper_run(struct contender *holder, const struct job *job);
