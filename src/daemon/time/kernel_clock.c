#include "daemon/time/kernel_clock.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/timex.h>
#include <unistd.h>

enum { ERROR_MAX_US = 16000000 }; /* At this the kernel calls itself unsynchronised. */

static bool apply(struct timex request, struct error *err)
{
    return adjtimex(&request) >= 0 ||
           error_set(err, "cannot steer the system clock: %s%s", strerror(errno),
                     errno == EPERM ? "; it needs CAP_SYS_TIME" : "");
}

static bool step(void *context, struct span by, struct error *err)
{
    (void)context;
    /* The fraction, which ADJ_NANO makes nanoseconds, must not be negative. */
    int64_t seconds = by.ns / NS_PER_S - (by.ns % NS_PER_S < 0);
    return apply((struct timex){.modes = ADJ_SETOFFSET | ADJ_NANO,
                                .time = {seconds, by.ns - seconds * NS_PER_S}},
                 err);
}

static bool adjust(void *context, double rate_ppb, struct span slew, struct span error,
                   struct error *err)
{
    (void)context;
    long error_us = error.ns / NS_PER_US < ERROR_MAX_US ? error.ns / NS_PER_US + 1 : ERROR_MAX_US;
    /* The tick and the status undo what another time daemon may have left behind. */
    struct timex rate = {
        .modes = ADJ_FREQUENCY | ADJ_TICK | ADJ_STATUS | ADJ_MAXERROR | ADJ_ESTERROR,
        .freq = lround(rate_ppb * 65.536), /* In ppm, with 16 bits of fraction. */
        .tick = 1000000 / sysconf(_SC_CLK_TCK),
        .status = error_us < ERROR_MAX_US ? 0 : STA_UNSYNC,
        .maxerror = error_us,
        .esterror = error_us,
    };
    return apply(rate, err) &&
           apply((struct timex){.modes = ADJ_OFFSET_SINGLESHOT, .offset = slew.ns / NS_PER_US},
                 err);
}

struct kernel_clock kernel_clock_real(void)
{
    return (struct kernel_clock){NULL, step, adjust};
}
