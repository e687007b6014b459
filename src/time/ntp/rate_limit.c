#include "time/ntp/rate_limit.h"

#include "base/memory.h"
#include "base/rng.h"

struct rate_limit *rate_limit_new(uint64_t seed, struct span interval, int burst)
{
    struct rate_limit *r = mem_alloc(sizeof *r);
    r->seed = seed;
    r->interval = interval;
    r->burst = burst;
    return r;
}

bool rate_limit_allows(struct rate_limit *r, uint64_t client, struct mono_time now)
{
    struct rng hash = {r->seed ^ client};
    struct mono_time *paid_until = &r->paid_until[rng_next(&hash) % RATE_LIMIT_SLOTS];
    if (mono_since(*paid_until, now).ns >= r->burst * r->interval.ns)
        return false;
    *paid_until = mono_add(mono_max(*paid_until, now), r->interval);
    return true;
}
