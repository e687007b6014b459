#pragma once

#include <sys/timex.h>

#include "time/steer.h"

/* The real one, through adjtimex(2). It needs CAP_SYS_TIME. */
struct kernel_clock kernel_clock_real(void);

/* What it passes to adjtimex() to set the rate. This only fills the struct in. */
struct timex kernel_clock_rate_request(double rate_ppb, struct span error);
