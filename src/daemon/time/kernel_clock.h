#pragma once

#include "time/steer.h"

/* The real one, through adjtimex(2). It needs CAP_SYS_TIME. */
struct kernel_clock kernel_clock_real(void);
