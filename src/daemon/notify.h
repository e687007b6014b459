/* Tells a service manager how the daemon stands, by the protocol of sd_notify(3). */
#pragma once

#include "base/check.h"

/* Does nothing unless NOTIFY_SOCKET is set. */
void notify_manager(const char *format, ...) PRINTF_LIKE(1, 2);
