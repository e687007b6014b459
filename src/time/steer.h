/* Disciplining the system clock. This is the only code that may ask for it to change. */
#pragma once

#include "base/error.h"
#include "wire/time_clock.h"

/* The kernel's clock, or a model of it. */
struct kernel_clock {
    void *context;
    bool (*step)(void *context, struct span by, struct error *err);
    /* Runs at `rate_ppb` over the hardware clock from now on, and also makes up `slew`, gradually
     * and in place of any slew under way. If we die, the slew ends by itself. `error` is for the
     * kernel to tell other programs. */
    bool (*adjust)(void *context, double rate_ppb, struct span slew, struct span error,
                   struct error *err);
};

#define STEER_INTERVAL_MS 4000

/* One correction of a system clock that read `system` at `now`. `stepped` is 0 unless it was too
 * far off to slew. */
bool steer_system_clock(struct kernel_clock kernel, const struct time_target *target,
                        struct mono_time now, struct utc_time system, struct span *stepped,
                        struct error *err);
