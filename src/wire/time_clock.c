#include "wire/time_clock.h"

#include <math.h>

#define SLEW_MAX 0.08
#define SLEW_SHORTEST_NS 5e8
#define STEP_FORWARD_NS (10 * NS_PER_S)

double time_target_error_ns(const struct time_target *t, struct mono_time now)
{
    return fmax(t->below_ns, t->above_ns) + time_target_widening_ns(t, now);
}

void time_clock_follow(struct time_clock *c, struct mono_time now, const struct time_target *t)
{
    struct utc_time wanted = time_target_read(t, now);
    int64_t lag_ns = wanted.ns - time_clock_read(c, now, c->target.suspended).now.ns;
    if (c->target.reference == REFERENCE_NONE || lag_ns > STEP_FORWARD_NS)
        lag_ns = 0;

    struct time_target target = *t;
    double wider_ns = 1 + t->drift * fabs((double)mono_since(now, t->at).ns);
    target.at = now;
    target.offset_ns = wanted.ns - now.ns;
    target.below_ns += wider_ns;
    target.above_ns += wider_ns;
    double slew = fmax(-SLEW_MAX, fmin((double)lag_ns / SLEW_SHORTEST_NS, SLEW_MAX));
    *c = (struct time_clock){target, lag_ns, slew};
}

const char *time_reference_name(int64_t reference)
{
    return reference == REFERENCE_UTC ? "utc" : reference == REFERENCE_CLUSTER ? "cluster" : "none";
}
