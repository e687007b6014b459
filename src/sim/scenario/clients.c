/* What a scenario's clients can do. */
#include <stdlib.h>

#include "base/memory.h"
#include "sim/scenario/play.h"

/* A `lock` step, as it is being carried out. */
struct job_of_step {
    struct list link;
    struct play *play;
    const struct step *step;
    struct claim *claim;
    struct tenure *tenure;
    struct mono_time release_at;
    struct alarm holding, again;
};

static struct user *user_of(const struct job_of_step *job)
{
    return job->play->users[job->step->client];
}

static void send(struct play *p, int client, struct call call)
{
    p->latest[client] = user_send(p->users[client], call);
}

static void acquire(struct world *w, struct alarm *alarm)
{
    struct job_of_step *job = CONTAINER_OF(alarm, struct job_of_step, again);
    const struct step *step = job->step;
    job->claim = user_claim(user_of(job), step->lock, step->terms);
    job->tenure = NULL;
    alarm_cancel(w, &job->holding);
    send(job->play, step->client,
         (struct call){.verb = VERB_LOCK, .claim = job->claim, .wait = step->wait});
    if (step->every.ns > 0)
        alarm_set(w, alarm, mono_add(w->now, step->every));
}

static void plan_next(struct world *w, struct job_of_step *job)
{
    struct span third = {span_ms(job->step->terms.ttl_ms).ns / 3};
    alarm_set(w, &job->holding, mono_min(job->release_at, mono_add(w->now, third)));
}

static void hold(struct world *w, struct alarm *alarm)
{
    struct job_of_step *job = CONTAINER_OF(alarm, struct job_of_step, holding);
    bool over = !mono_before(w->now, job->release_at);
    if (!mono_before(w->now, tenure_end(job->tenure)))
        return;
    send(job->play, job->step->client,
         (struct call){
             .verb = over ? VERB_UNLOCK : VERB_RENEW, .claim = job->claim, .tenure = job->tenure});
    if (!over)
        plan_next(w, job);
}

void jobs_on_outcome(struct user *u, struct call *call)
{
    struct play *p = u->context;
    if (call->verb != VERB_LOCK || call->outcome != OUTCOME_YES)
        return;
    LIST_EACH (job, &p->jobs, struct job_of_step, link) {
        if (job->claim != call->claim || job->tenure == call->tenure)
            continue;
        job->tenure = call->tenure;
        job->release_at = mono_add(u->world->now, job->step->length);
        if (job->step->length.ns > 0)
            plan_next(u->world, job);
        return;
    }
}

void jobs_free(struct play *p)
{
    LIST_EACH (job, &p->jobs, struct job_of_step, link) {
        alarm_cancel(p->world, &job->holding);
        alarm_cancel(p->world, &job->again);
        free(job);
    }
}

static void lock(struct play *p, const struct step *step)
{
    struct job_of_step *job = mem_alloc(sizeof *job);
    *job =
        (struct job_of_step){.play = p, .step = step, .holding.ring = hold, .again.ring = acquire};
    list_insert_before(p->jobs.next, &job->link);
    acquire(p->world, &job->again);
}

/* Sends a command about the client's latest request for that lock. */
static void follow_up(struct play *p, const struct step *step, enum verb verb)
{
    LIST_EACH (job, &p->jobs, struct job_of_step, link) {
        if (job->step->client != step->client || strcmp(job->step->lock, step->lock) != 0)
            continue;
        struct call call = {.verb = verb, .claim = job->claim, .wait = job->step->wait};
        if (verb != VERB_LOCK && verb != VERB_CANCEL && !(call.tenure = job->tenure))
            break;
        send(p, step->client, call);
        return;
    }
    world_fail(p->world, "%s cannot %s a lock that it never %s", p->users[step->client]->site.name,
               step->action->name, verb == VERB_LOCK || verb == VERB_CANCEL ? "asked for" : "got");
}

static void unlock(struct play *p, const struct step *step)
{
    follow_up(p, step, VERB_UNLOCK);
}

static void renew(struct play *p, const struct step *step)
{
    follow_up(p, step, VERB_RENEW);
}

static void check(struct play *p, const struct step *step)
{
    follow_up(p, step, VERB_CHECK);
}

static void cancel(struct play *p, const struct step *step)
{
    follow_up(p, step, VERB_CANCEL);
}

static void resend(struct play *p, const struct step *step)
{
    follow_up(p, step, VERB_LOCK);
}

static void move(struct play *p, const struct step *step)
{
    struct user *u = p->users[step->client];
    user_hang_up(u);
    u->machine = play_machine(p, step->node);
    world_say(p->world, &u->site, "moves to %s", u->machine->site.name);
}

static void kill_client(struct play *p, const struct step *step)
{
    struct user *u = p->users[step->client];
    world_say(p->world, &u->site, "dies");
    user_hang_up(u);
    LIST_EACH (job, &p->jobs, struct job_of_step, link) {
        if (job->step->client != step->client)
            continue;
        alarm_cancel(p->world, &job->holding);
        alarm_cancel(p->world, &job->again);
    }
}

const struct action CLIENT_ACTIONS[] = {
    {"lock", "CLO", "CLIENT LOCK [OPTION]...", NULL, lock},
    {"unlock", "CL", "CLIENT LOCK", NULL, unlock},
    {"renew", "CL", "CLIENT LOCK", NULL, renew},
    {"check", "CL", "CLIENT LOCK", NULL, check},
    {"cancel", "CL", "CLIENT LOCK", NULL, cancel},
    {"resend", "CL", "CLIENT LOCK", NULL, resend},
    {"move", "CN", "CLIENT NODE", NULL, move},
    {"kill", "C", "CLIENT", NULL, kill_client},
    {0},
};
