/* How a `baton lock` that is refused as a deadlock tells the guardians around it, for
 * --abort-on-deadlock. Such a guardian listens on an abstract socket that is named after its level
 * of BATON_OWNER, so the command needs no other variable and no descriptor. */
#pragma once

#include "base/bytes.h"

/* Returns a descriptor to poll, or -1 with errno set. */
int alarm_listen(struct bytes owner);
/* Does not wait. Returns the connection of a descendant that has raised the alarm, or -1. Closing
 * it lets that process go on. */
int alarm_accept(int listener);

/* Tells each guardian above `owner` that listens, and gives it a moment to act. */
void alarm_raise(struct bytes owner);
