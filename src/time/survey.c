/* Rounds of polls among the members. The coordinator always holds them. Another node does only
 * while it gets the time neither from its own sources nor from the coordinator. */
#include <math.h>

#include "time/state.h"

#define FIRST_INTERVAL_NS (50 * NS_PER_MS)
#define UNSETTLED_INTERVAL_NS NS_PER_S
#define INTERVAL_NS (8 * NS_PER_S)
#define REPLY_WAIT_NS NS_PER_S
#define HORIZON_S 100

void survey_restart(struct time_service *s)
{
    s->survey.interval.ns = FIRST_INTERVAL_NS;
    s->survey.awaited = 0;
    s->survey.due = s->links.send ? s->now : MONO_NEVER;
}

void survey_send(struct time_service *s, int to, const struct time_message *m)
{
    s->payload.size = 0;
    time_message_put(&s->payload, m);
    s->links.send(s->links.context, to, buffer_bytes(&s->payload));
}

struct sample survey_sample(const struct time_service *s, int node, int64_t read_ns)
{
    return (struct sample){
        .exchange = {s->survey.asked, {read_ns}, {read_ns}, s->survey.replies[node].answered},
        .fresh_for = {3 * INTERVAL_NS},
    };
}

static struct time_report own_report(const struct time_service *s, int64_t round)
{
    const struct time_target *t = &s->clock.target;
    struct time_report r = {
        .round = round,
        .hardware_ns = service_hardware(s, s->now).ns,
        /* A system clock that we steer would only echo the cluster's time back to it. */
        .system_ns = s->config->steer ? s->now.ns + s->first_system_offset_ns : s->system.ns,
        .has_sources = s->config->source_count > 0,
        .has_live_sources = sources_are_live(s),
        .reference = t->reference,
    };
    if (t->reference != REFERENCE_NONE) {
        r.clock_ns = service_reading(s).now.ns;
        r.guess_ns = time_target_read(t, s->now).ns;
        r.error_ns = llround(ceil(time_target_error_ns(t, s->now)));
        r.drift_ppb = llround(ceil(t->drift * 1e9));
        r.stratum = s->stratum;
        r.leap = s->leap.seconds;
    }
    berkeley_fill_report(s, &r);
    return r;
}

/* A small bound that is growing fast is not worth much. */
static double coming_error_ns(const struct time_report *r)
{
    if (r->reference != REFERENCE_UTC)
        return INFINITY;
    return (double)r->error_ns + (double)r->drift_ppb * HORIZON_S;
}

/* Those with live sources. If there are none, everyone follows the coordinator, and so they stay
 * together; but first the coordinator catches up with any member that knows much better. */
static node_set choose_followed(const struct time_service *s)
{
    const struct survey *v = &s->survey;
    int best = s->view.self, coordinator = s->view.coordinator;
    node_set live = 0;
    NODE_SET_EACH (node, v->answered) {
        const struct time_report *r = &v->replies[node].report;
        live |= r->has_live_sources ? set_of(node) : 0;
        if (coming_error_ns(r) < coming_error_ns(&v->replies[best].report))
            best = node;
    }
    double own_ns = coming_error_ns(&v->replies[s->view.self].report);
    if (live)
        return set_has(live, s->view.self) ? 0 : live;
    if (coordinator == s->view.self)
        return 2 * coming_error_ns(&v->replies[best].report) < own_ns ? set_of(best) : 0;
    const struct time_report *r = &v->replies[coordinator].report;
    bool fit = set_has(v->answered, coordinator) && r->reference == REFERENCE_UTC &&
               (coming_error_ns(r) <= 2 * own_ns || set_has(v->followed, coordinator));
    return fit ? set_of(coordinator) : 0;
}

static void change_followed(struct time_service *s, node_set followed)
{
    struct survey *v = &s->survey;
    if (followed && !(followed & v->followed))
        berkeley_end_reign(s);
    NODE_SET_EACH (node, v->followed & ~followed) {
        estimator_forget(&s->inside, (size_t)node);
    }
    if (followed & ~v->followed)
        v->interval.ns = FIRST_INTERVAL_NS;
    v->followed = followed;
}

static void follow_members(struct time_service *s)
{
    struct survey *v = &s->survey;
    change_followed(s, choose_followed(s));
    if (!v->followed || leap_is_near(&s->leap, time_target_read(&s->clock.target, s->now)))
        return;
    struct finding f = {.reference = REFERENCE_UTC,
                        .firm_until = MONO_NEVER,
                        .stratum = UINT8_MAX,
                        .reference_id = NTP_CODE(127, 127, 0, 1)};
    int inserts = 0, deletes = 0;
    double extra_drift_ppb = 0;
    size_t awaited = s->inside.valid ? 0 : (size_t)set_size(v->followed);
    bool renewed = false;
    NODE_SET_EACH (node, v->followed) {
        const struct time_report *r = &v->replies[node].report;
        struct sample sample = survey_sample(s, node, r->guess_ns);
        sample.source_error.ns = r->error_ns;
        sample.source_drift_ppb = fmax((double)r->drift_ppb - s->config->max_drift_ppb, 0);
        service_measured(s, s->links.name(s->links.context, node), &sample);
        awaited -= awaited > 0;
        renewed = estimator_add(&s->inside, (size_t)node, &sample, awaited);
        extra_drift_ppb = fmax(extra_drift_ppb, sample.source_drift_ppb);
        f.stratum = r->stratum + 1 < f.stratum ? (unsigned)r->stratum + 1 : f.stratum;
        inserts += r->leap > 0;
        deletes += r->leap < 0;
    }
    if (!renewed)
        return;
    f.estimate = s->inside.estimate;
    f.estimate.ageing.drift_ppb += extra_drift_ppb;
    service_adopt(s, &f);
    service_expect_leap(s, inserts, deletes, set_size(v->followed));
}

/* Once one member has sources, the cluster waits for UTC. Only a cluster time that is already
 * running carries on meanwhile. */
static bool needs_master(const struct time_service *s)
{
    bool has_sources = false;
    NODE_SET_EACH (node, s->survey.answered) {
        const struct time_report *r = &s->survey.replies[node].report;
        if (r->reference == REFERENCE_UTC)
            return false;
        has_sources |= r->has_sources != 0;
    }
    return !has_sources || s->clock.target.reference == REFERENCE_CLUSTER;
}

static void schedule_round(struct time_service *s)
{
    struct survey *v = &s->survey;
    const struct time_target *t = &s->clock.target;
    bool unsettled = t->reference == REFERENCE_NONE ||
                     fabs((double)s->clock.lag_ns) > fabs(s->clock.slew) * NS_PER_S;
    int64_t limit_ns = unsettled ? UNSETTLED_INTERVAL_NS : INTERVAL_NS;
    v->interval.ns = v->interval.ns < limit_ns ? v->interval.ns : limit_ns;
    v->due = mono_add(s->now, v->interval);
    v->interval.ns *= 2;
}

static void close_round(struct time_service *s)
{
    s->survey.awaited = 0;
    follow_members(s);
    schedule_round(s);
    if (s->view.coordinator == s->view.self && set_is_majority(s->survey.answered, s->view.members))
        berkeley_lead(s, needs_master(s));
}

static void open_round(struct time_service *s)
{
    struct survey *v = &s->survey;
    int self = s->view.self;
    bool idle =
        s->view.coordinator == NO_NODE || (s->view.coordinator != self && sources_are_live(s));
    if (idle) {
        change_followed(s, 0);
        v->due = mono_add(s->now, (struct span){INTERVAL_NS});
        return;
    }
    /* A report to an earlier process of this node must not pass for one to this round. */
    v->asked = service_hardware(s, s->now);
    v->round = v->asked.ns > v->round ? v->asked.ns : v->round + 1;
    v->replies[self] = (struct reply){own_report(s, v->round), v->asked};
    v->answered = set_of(self);
    v->awaited = s->view.members & ~v->answered;
    v->due = mono_add(s->now, (struct span){REPLY_WAIT_NS});
    NODE_SET_EACH (node, v->awaited) {
        survey_send(s, node, &(struct time_message){TIME_POLL, .poll = {v->round}});
    }
    if (!v->awaited)
        close_round(s);
}

void survey_tick(struct time_service *s)
{
    if (mono_before(s->now, s->survey.due))
        return;
    if (s->survey.awaited)
        close_round(s);
    else
        open_round(s);
}

void survey_on_message(struct time_service *s, int from, const struct time_message *m)
{
    struct survey *v = &s->survey;
    if (m->kind == TIME_POLL) {
        struct time_message reply = {TIME_REPORT, .report = own_report(s, m->poll.round)};
        s->berkeley.reported[from].ns = reply.report.hardware_ns;
        survey_send(s, from, &reply);
    } else if (m->kind == TIME_REPORT && m->report.round == v->round && set_has(v->awaited, from)) {
        v->replies[from] = (struct reply){m->report, service_hardware(s, s->now)};
        v->answered |= set_of(from);
        v->awaited &= ~set_of(from);
        if (!v->awaited)
            close_round(s);
    } else if (m->kind == TIME_ADJUST && from == s->view.coordinator &&
               berkeley_on_adjust(s, &m->adjust)) {
        v->awaited = 0;
        v->due = mono_add(s->now, (struct span){INTERVAL_NS + 3 * REPLY_WAIT_NS});
    }
}
