/* Every process below this one, whatever group or session it has moved to. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Makes orphans below this process its children, so that none gets out of reach. Fails if
 * descendants cannot be found on this system. */
bool descendants_adopt(struct error *err);

bool descendants_include(pid_t pid);

/* Signals each, parents first. One that is being forked at this moment can be missed. */
void descendants_signal(int number);

/* Kills and reaps until no child is left. SIGCHLD must be blocked. */
void descendants_kill_all(void);
