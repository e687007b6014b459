/* The promise of honest time. A clock never goes back. With UTC, its interval holds the true time.
 * With cluster time, it holds the time of the master that it follows, and it meets the interval of
 * every other node, even of one that it has not heard from under several masters. */
#pragma once

#include "sim/time/clocks.h"

/* Fails the world if the machine breaks the promise now. */
void honesty_check(struct machine_clocks *m);
