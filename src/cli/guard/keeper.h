/* The keeper: `baton lock` itself. It takes and renews the lease, and directs the
 * guardian. */
#pragma once

#include "cli/guard/guardian.h"

/* Waits for the lock, runs the job under it, and releases it. The outcome's status is the one
 * to exit with. Call descendants_adopt() first. */
struct outcome keeper_run(struct contender *holder, const struct job *job);
