#include "time/steer.h"

#include <math.h>

/* The kernel slews by 0.5 ms a second, so this much takes 17 minutes. */
#define STEP_NS 5e8
#define KERNEL_RATE_MAX_PPB 500e3

bool steer_system_clock(struct kernel_clock kernel, const struct time_target *target,
                        struct mono_time now, struct utc_time system, struct span *stepped,
                        struct error *err)
{
    *stepped = (struct span){0};
    if (target->reference == REFERENCE_NONE)
        return true;
    struct span slew = {time_target_read(target, now).ns - system.ns};
    double error_ns = time_target_error_ns(target, now);
    /* Within the bound, the system clock may be the one that is right. */
    if (fabs((double)slew.ns) > fmax(STEP_NS, error_ns)) {
        if (!kernel.step(kernel.context, slew, err))
            return false;
        *stepped = slew;
        slew.ns = 0;
    }
    double rate_ppb = fmax(-KERNEL_RATE_MAX_PPB, fmin(target->rate * 1e9, KERNEL_RATE_MAX_PPB));
    struct span error = {llround(error_ns + fabs((double)slew.ns))};
    return kernel.adjust(kernel.context, rate_ppb, slew, error, err);
}
