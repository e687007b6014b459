/* Drives one node with real sockets, a real disk and the real clock. */
#pragma once

#include "daemon/config.h"

/* Whether the daemon would accept these addresses. It touches nothing. */
bool daemon_check(const struct config *config, struct error *err);

/* Runs until TERM or INT. Returns false if it could not start. */
bool daemon_run(const struct config *config, struct error *err);
