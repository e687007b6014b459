#include "time/track.h"

#include <math.h>

/* One wild sample must not move the clock, since the clock cannot be moved back. */
enum { BELIEVE_AFTER = 3 };

#define SIGMA_FLOOR_NS 10.0
#define RATE_SIGMA_MAX_PPB 1e7

static struct interval hull(struct interval a, struct interval b)
{
    return (struct interval){fmin(a.low_ns, b.low_ns), fmax(a.high_ns, b.high_ns)};
}

static struct interval moved(struct interval i, double by_ns, double wider_ns)
{
    return (struct interval){i.low_ns + by_ns - wider_ns, i.high_ns + by_ns + wider_ns};
}

void track_age(struct track *t, struct mono_time to, struct ageing ageing)
{
    double dt = seconds_between(to, t->at);
    double wider_ns = ageing.drift_ppb * fabs(dt);
    t->certain = moved(t->certain, ageing.rate_ppb * dt, wider_ns);
    t->claimed = moved(t->claimed, ageing.rate_ppb * dt, wider_ns);
    t->at = to;
}

static void narrow(struct track *t, int64_t origin_ns, struct interval measured)
{
    struct interval seen = moved(measured, ns_apart(origin_ns, t->origin_ns), 0);
    bool conflicts = !intervals_overlap(seen, t->certain);
    if (t->samples > 0 && conflicts && ++t->conflicts < BELIEVE_AFTER) {
        t->claimed = hull(t->claimed, seen);
        return;
    }
    if (t->samples > 0 && !conflicts) {
        struct interval old = moved(t->certain, ns_apart(t->origin_ns, origin_ns), 0);
        measured = (struct interval){fmax(old.low_ns, measured.low_ns),
                                     fmin(old.high_ns, measured.high_ns)};
    } else {
        t->first_at = t->at;
        t->first_width_ns = measured.high_ns - measured.low_ns;
    }
    t->conflicts = 0;
    t->origin_ns = origin_ns;
    t->certain = t->claimed = measured;
}

/* Queues only ever add delay. So a round trip that is `excess` over the shortest is wrong by at
 * most half of that, and the shortest ones are worth far more than the rest. Two shapes say so,
 * with more and less faith in the shortest. The third suits delays that vary both ways, the
 * fourth noise that round trips do not show, such as a receiver's, and the fifth delays that also
 * have an upper limit. The sixth is the third on a path where many packets are also queued. */
static void describe_noise(const struct track *t, double round_trip_ns, struct noise *noise)
{
    double count = (double)t->delays.count, samples = (double)t->samples + 1;
    double least = delays_quantile_ns(&t->delays, 0), spread = delays_spread_ns(&t->delays);
    double half_excess = fmax(round_trip_ns - least, 0) / 2;
    double unusual = fmax(round_trip_ns - delays_quantile_ns(&t->delays, 0.5) - 2 * spread, 0) / 2;
    double floor = SIGMA_FLOOR_NS + fabs(least) / (2 * samples * samples);
    double doubt = 0.65 / sqrt(count); /* The true minimum is below the least seen so far. */
    noise[0] = (struct noise){half_excess, floor + spread * doubt};
    noise[1] = (struct noise){half_excess, floor + spread * fmax(doubt, 0.15)};
    noise[2] = (struct noise){unusual, floor + spread * fmax(doubt, 0.5)};
    noise[3] = (struct noise){unusual, floor + t->jitter_ns};
    double half_room = (delays_quantile_ns(&t->delays, 1) - round_trip_ns) / 2;
    noise[4] = (struct noise){fmax(fmin(half_excess, half_room), unusual), noise[0].sigma_ns * 2};
    double low_sigma = delays_low_sigma_ns(&t->delays);
    bool queued = round_trip_ns > delays_quantile_ns(&t->delays, 0.2) + 4 * low_sigma;
    noise[5] = (struct noise){queued ? half_excess : 0, floor + low_sigma * fmax(doubt, 0.5)};
}

static bool learn(struct track *t, const struct observation *o)
{
    double miss_ns = fabs(filter_offset_ns(&t->filter, o->at, o->offset_ns));
    double weight = 1 / fmin((double)t->samples + 1, 32);
    t->jitter_ns += weight * (1.25 * fmin(miss_ns, 4 * t->jitter_ns + 100) - t->jitter_ns);
    if (filter_update(&t->filter, o)) {
        t->surprises = 0;
        return true;
    }
    if (++t->surprises >= BELIEVE_AFTER) {
        /* Either the offset or the rate has jumped. The next samples will tell which. */
        double dt = fmax(seconds_between(o->at, t->filter.at), 1e-3);
        filter_jump(&t->filter, o, fmin(miss_ns / dt, RATE_SIGMA_MAX_PPB));
        t->surprises = 0;
    }
    return false;
}

bool track_add(struct track *t, const struct sample *s, struct ageing ageing,
               struct observation *seen)
{
    /* The reply left before it arrived, so the offset is at least T3 - T4. The request did too,
     * so the offset was at most T2 - T1, and has moved since by what the rate allows. */
    const struct exchange *x = &s->exchange;
    double took = seconds_between(x->arrived, x->sent);
    double round_trip_ns = (double)exchange_round_trip(x).ns + ageing.rate_ppb * took;
    int64_t low_ns = x->replied.ns - x->arrived.ns;
    double travel_ns = fmin((double)s->min_delay.ns, round_trip_ns / 2);
    struct interval measured = {travel_ns, round_trip_ns - travel_ns + ageing.drift_ppb * took};
    narrow(t, low_ns, moved(measured, 0, (double)s->source_error.ns + 1));

    delays_add(&t->delays, round_trip_ns);
    *seen = (struct observation){x->arrived, low_ns + llround(round_trip_ns / 2), {{0, 0}}};
    describe_noise(t, round_trip_ns, seen->noise);
    bool expected = t->samples > 0 && learn(t, seen);
    if (t->samples++ == 0) {
        /* Without a round trip to go by, the source's own error is the only scale there is. */
        t->jitter_ns = (round_trip_ns > 0 ? round_trip_ns : (double)s->source_error.ns) / 2;
        /* A filter that rules out what max-drift allows would be sure of a wrong rate. */
        double rate_sigma_ppb = fmax(UNKNOWN_RATE_PPB, ageing.drift_ppb) / SIGMAS;
        filter_start(&t->filter, seen->at, seen->offset_ns, t->jitter_ns + SIGMA_FLOOR_NS,
                     rate_sigma_ppb);
    }
    t->reach_ns = fmax(delays_quantile_ns(&t->delays, 0), 0) / 2 + (double)s->source_error.ns;
    t->fresh_until = mono_add(x->arrived, s->fresh_for);
    return expected;
}

double track_rate_doubt_ppb(const struct track *t)
{
    double width_ns = fmax(t->first_width_ns, t->certain.high_ns - t->certain.low_ns);
    return width_ns / fmax(seconds_between(t->at, t->first_at), 1e-9);
}

void track_shift(struct track *t, struct span by)
{
    t->origin_ns += by.ns;
    t->filter.origin_ns += by.ns;
}
