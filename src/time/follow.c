/* UTC from another member, the leader, for a node whose own sources fail or that has none.
 *
 * It tracks the leader's hardware clock, which runs steadily, and adds the leader's latest
 * correction. The leader's corrected time jumps with each measurement, and would give a wrong rate.
 */
#include <math.h>

#include "time/state.h"

#define HORIZON_S 100

/* A small bound that is growing fast is not worth much. */
static double coming_error_ns(const struct time_service *s, int node)
{
    const struct time_report *r = survey_report(s, node);
    if (!set_has(s->survey.answered, node) || r->reference != REFERENCE_UTC)
        return INFINITY;
    return (double)r->error_ns + (double)r->drift_ppb * HORIZON_S;
}

/* The present leader stays unless another is much better. */
static int best_of(const struct time_service *s, node_set nodes)
{
    int best = NO_NODE;
    double best_ns = INFINITY;
    NODE_SET_EACH (node, nodes) {
        double error_ns = coming_error_ns(s, node) / (node == s->leader.node ? 2 : 1);
        if (error_ns < best_ns) {
            best = node;
            best_ns = error_ns;
        }
    }
    return best;
}

/* Members vote as outside sources do, since one may have a single source that is wrong. Returns
 * those that agree with the majority, and how far from `origin_ns` UTC can then be. */
static node_set vote(const struct time_service *s, node_set live, int64_t origin_ns,
                     struct interval *bound)
{
    struct interval intervals[NODES_MAX] = {0};
    size_t count = 0;
    NODE_SET_EACH (node, live) {
        const struct time_report *r = survey_report(s, node);
        double centre_ns = ns_apart(survey_offset_ns(s, node, r->guess_ns), origin_ns);
        double reach_ns = (double)r->error_ns + (double)survey_half_trip_ns(s, node) * 1.01;
        intervals[count++] = (struct interval){centre_ns - reach_ns, centre_ns + reach_ns};
    }
    if (!selection_vote(intervals, count, 0, bound))
        return 0;
    node_set agreeing = 0;
    count = 0;
    NODE_SET_EACH (node, live)
        agreeing |= intervals_overlap(intervals[count++], *bound) ? set_of(node) : 0;
    return agreeing;
}

static node_set live_members(const struct time_service *s)
{
    node_set live = 0;
    NODE_SET_EACH (node, s->survey.answered)
        live |= survey_report(s, node)->has_live_sources ? set_of(node) : 0;
    return live;
}

/* With no live sources anywhere, everyone follows the coordinator, and so they stay together. But
 * first the coordinator catches up with any member that knows much better. */
static int leader_in_holdover(const struct time_service *s)
{
    int self = s->view.self, coordinator = s->view.coordinator;
    double own_ns = coming_error_ns(s, self);
    if (coordinator == self) {
        int best = best_of(s, s->survey.answered);
        return best != NO_NODE && 2 * coming_error_ns(s, best) < own_ns ? best : NO_NODE;
    }
    double theirs_ns = coming_error_ns(s, coordinator);
    bool fit = theirs_ns < INFINITY && (theirs_ns <= 2 * own_ns || s->leader.node == coordinator);
    return fit ? coordinator : NO_NODE;
}

static struct estimate measure_leader(struct time_service *s)
{
    const struct time_report *r = &s->leader.report;
    struct sample sample = {
        .exchange = {s->survey.asked,
                     {r->hardware_ns},
                     {r->hardware_ns},
                     s->survey.replies[s->leader.node].answered},
        .fresh_for = SPAN_FOREVER,
    };
    estimator_add(&s->inside, 0, &sample, 0);
    sample.exchange.received.ns = sample.exchange.replied.ns = r->guess_ns;
    sample.source_error.ns = r->error_ns;
    service_measured(s, s->links.name(s->links.context, s->leader.node), &sample);

    /* The report is up to a round trip old. And max-drift is in both drifts, but counts once. */
    double age_s = seconds_between(sample.exchange.arrived, sample.exchange.sent);
    double error_ns =
        (double)r->error_ns + (fabs((double)r->rate_ppb) + (double)r->drift_ppb) * age_s;
    struct ageing ageing = {(double)r->rate_ppb,
                            fmax((double)r->drift_ppb - s->config->max_drift_ppb, 0)};
    return estimate_through(s->inside.estimate, r->guess_ns - r->hardware_ns, error_ns, ageing);
}

bool follow_members(struct time_service *s)
{
    if (leap_is_near(&s->leap, time_target_read(&s->clock.target, s->now)))
        return false;
    node_set live = live_members(s);
    int64_t origin_ns = s->clock.target.offset_ns;
    struct interval bound = {0};
    int leader = NO_NODE;
    if (!live)
        leader = leader_in_holdover(s);
    else if (!set_has(live, s->view.self))
        leader = best_of(s, vote(s, live, origin_ns, &bound));
    if (leader == NO_NODE) {
        s->leader.node = NO_NODE;
        return false;
    }

    const struct time_report *r = survey_report(s, leader);
    bool is_new = leader != s->leader.node || r->life != s->leader.report.life;
    if (is_new)
        service_follow_nobody(s);
    s->leader = (struct leader){leader, *r};
    struct estimate e = measure_leader(s);
    if (set_size(live) > 2) { /* The leader may be the wrong one, and still overlap the rest. */
        e.below_ns = fmax(e.below_ns, ns_apart(e.offset_ns, origin_ns) - bound.low_ns);
        e.above_ns = fmax(e.above_ns, bound.high_ns - ns_apart(e.offset_ns, origin_ns));
    }
    service_adopt(s, &(struct finding){REFERENCE_UTC,
                                       e,
                                       MONO_NEVER,
                                       (unsigned)r->stratum + 1,
                                       NTP_CODE(127, 127, 0, 1),
                                       {2 * survey_half_trip_ns(s, leader)}});
    service_expect_leap(s, r->leap > 0, r->leap < 0, 1);
    return is_new;
}
