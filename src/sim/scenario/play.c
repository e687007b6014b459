#include "sim/scenario/play.h"

#include "sim/parts.h"

enum { FORMING_TIMEOUTS = 10 };

static void on_event(void *play, const struct trace_event *e)
{
    struct play *p = play;
    bool sends = e->kind == EVENT_SEND || e->kind == EVENT_DROP;
    for (int kind = 0; sends && kind < MSG_KINDS; kind++)
        if (strcmp(message_kind_name(kind), e->word) == 0)
            p->addressed[e->node][kind] |= set_of(e->peer);
    p->on_event(p->context, e);
}

void scenario_form_cluster(const struct scenario *s, struct world *w)
{
    w->settings = s->settings;
    w->delay = (struct range){s->delay, s->delay};
    w->disk_delay = (struct range){s->disk_delay, s->disk_delay};
    /* A little more, so that what is done at a round time does not meet a heartbeat. */
    w->now.ns = (int64_t)((double)s->settings.failure_timeout.ns * -(FORMING_TIMEOUTS + 0.1));
    for (int i = 0; i < s->node_count; i++) {
        struct machine *m = machine_add(w, s->nodes[i].name);
        m->settings.weight = s->nodes[i].weight;
        m->site.drift_ppm = s->nodes[i].drift_ppm;
    }
    machines_found(w);
    parts_add_safety_checks(w);
    MACHINE_EACH (m, w)
        machine_start(m);
    world_run_until(w, (struct mono_time){0});
}

static void add_clients(struct play *p)
{
    for (int i = 0; i < p->scenario->client_count; i++) {
        const struct character *c = &p->scenario->clients[i];
        struct user *u = p->users[i] = user_add(p->world, c->name, play_machine(p, c->home));
        u->site.drift_ppm = c->drift_ppm;
        u->on_outcome = jobs_on_outcome;
        u->context = p;
    }
}

struct play_outcome scenario_play(const struct scenario *s, struct world *w,
                                  struct trace_names *names, event_handler *handler, void *context)
{
    struct play p = {.scenario = s, .world = w, .on_event = handler, .context = context};
    struct play_outcome outcome = {0};
    list_init(&p.jobs);
    scenario_form_cluster(s, w);
    for (int i = 0; i < s->node_count; i++) /* So the trace numbers them as the scenario does. */
        trace_names_add(names, bytes_of(s->nodes[i].name));
    tracer_add(w, names, on_event, &p);
    add_clients(&p);
    memcpy(p.sent_before, w->messages, sizeof p.sent_before);

    for (const struct step *step = s->steps; step < s->steps + s->step_count; step++) {
        world_run_until(w, (struct mono_time){step->at.ns});
        if (w->failed)
            break;
        step->action->run(&p, step);
        outcome.failed_line = w->failed ? step->line : 0;
        outcome.expectations += !w->failed && step->expects;
    }
    world_finish(w);
    for (int kind = 0; kind < MSG_KINDS; kind++)
        outcome.messages[kind] = w->messages[kind] - p.sent_before[kind];
    jobs_free(&p);
    return outcome;
}
