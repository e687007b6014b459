/* The three runs that measure a mutex algorithm: alone, under contention, and through a crash. */
#include <math.h>

#include "sim/compare/stage.h"

/* Long enough for every message of an entry or an exit to be sent. */
enum { SETTLE_MS = 100 };

static struct call *lock(struct user *u)
{
    struct claim *claim = user_claim(u, "x", (struct claim_terms){.ttl_ms = 10000});
    return user_send(u, (struct call){.verb = VERB_LOCK, .claim = claim, .wait = SPAN_FOREVER});
}

/* A LOCK that failed has failed the world too. */
static void unlock(struct user *u, const struct call *granted)
{
    if (granted->tenure)
        user_send(u, (struct call){
                         .verb = VERB_UNLOCK, .claim = granted->claim, .tenure = granted->tenure});
}

static bool is_granted(void *call)
{
    return ((struct call *)call)->outcome == OUTCOME_YES;
}

static struct call *await_grant(struct stage s, struct call *call)
{
    stage_await(s, is_granted, call, "a grant");
    return call;
}

/* The first lock of a cluster also raises the lease ceiling, which is no cost of an algorithm. */
static struct stage open_warm(const struct trial *t)
{
    struct stage s = stage_open(t);
    struct user *u = user_add(s.world, "first", s.world->machines[0]);
    unlock(u, await_grant(s, lock(u)));
    stage_pass(s, span_ms(SETTLE_MS));
    *s.traffic = (struct traffic){0};
    return s;
}

static void enter_alone(struct stage s, struct machine *m, double figures[FIGURES])
{
    struct user *u = user_add(s.world, "lone", m);
    *s.traffic = (struct traffic){0};
    struct call *call = await_grant(s, lock(u));
    figures[LONE_DELAY] = s.traffic->messages[ALGORITHM];
    figures[LONE_ROUND_TRIPS] = s.traffic->hops / 2;
    /* Less the one between the client and its node. */
    figures[LONE_ROUND_TRIPS_WITH_LEDGER] =
        round(ms_between(call->sent, s.world->now) / COMPARE_DELAY_MS) / 2 - 1;
    unlock(u, call);
    stage_pass(s, span_ms(SETTLE_MS));
    figures[LONE_MESSAGES] = s.traffic->messages[ALGORITHM];
    figures[LONE_LEDGER_MESSAGES] = s.traffic->messages[LEDGER];
    figures[LONE_WAKES] = s.traffic->messages[WAKE];
}

static bool measure_alone(struct trial *t, struct error *err)
{
    struct stage s = open_warm(t);
    double sums[FIGURES] = {0}, *figures = t->figures;
    MACHINE_EACH (m, s.world) {
        double one[FIGURES];
        enter_alone(s, m, one);
        for (int i = LONE_MESSAGES; i <= LONE_WAKES && m != machines_coordinator(s.world); i++)
            figures[i] = (sums[i] += one[i]) / (t->nodes - 1);
        figures[DELAY_LEAST] = fmin(figures[DELAY_LEAST], one[LONE_DELAY]);
        figures[DELAY_MOST] = fmax(figures[DELAY_MOST], one[LONE_DELAY]);
        figures[DELAY_MEAN] = (sums[DELAY_MEAN] += one[LONE_DELAY]) / t->nodes;
    }
    return stage_close(s, t, err);
}

struct crowd {
    struct contender {
        struct crowd *crowd;
        int entries;
        int total_when_asked;
    } contenders[2 * NODES_MAX];
    int size, still_asking;
    int total; /* Of entries. */
    double *figures;
};

static void on_outcome(struct user *u, struct call *call)
{
    struct contender *c = u->context;
    struct crowd *crowd = c->crowd;
    double *figures = crowd->figures;
    if (call->outcome != OUTCOME_YES) {
        world_fail(u->world, "progress: a %s failed with no fault", verb_name(call->verb));
    } else if (call->verb == VERB_LOCK) {
        figures[LONGEST_WAIT_MS] =
            fmax(figures[LONGEST_WAIT_MS], ms_between(call->sent, call->answered));
        figures[MOST_PASSED] = fmax(figures[MOST_PASSED], crowd->total - c->total_when_asked);
        c->entries++;
        crowd->total++;
        unlock(u, call);
    } else if (crowd->total + crowd->size <= crowd->size * COMPARE_ENTRIES_PER_CLIENT) {
        c->total_when_asked = crowd->total;
        lock(u);
    } else {
        crowd->still_asking--;
    }
}

static bool has_dispersed(void *crowd)
{
    return ((struct crowd *)crowd)->still_asking == 0;
}

static double fairness(const struct crowd *crowd)
{
    double squares = 0;
    for (int i = 0; i < crowd->size; i++)
        squares += pow(crowd->contenders[i].entries, 2);
    return pow(crowd->total, 2) / (crowd->size * squares);
}

/* The load is uneven, since that shows whether an algorithm is fair to clients or to nodes. */
static bool measure_contention(struct trial *t, struct error *err)
{
    struct stage s = open_warm(t);
    struct world *w = s.world;
    struct mono_time start = w->now;
    double *figures = t->figures;
    struct crowd crowd = {.size = 2 * t->nodes - 1, .figures = figures};
    w->delay = (struct range){{w->delay.most.ns / 2}, {w->delay.most.ns * 3 / 2}};
    for (int i = 0; i < crowd.size; i++) {
        struct user *u = user_add(w, "contender", w->machines[i < t->nodes ? i : 0]);
        crowd.contenders[i].crowd = &crowd;
        crowd.still_asking++;
        u->context = &crowd.contenders[i];
        u->on_outcome = on_outcome;
        lock(u);
    }
    stage_await(s, has_dispersed, &crowd, "every contender being served");
    figures[CONTENDED_MS_PER_ENTRY] = ms_between(start, w->now) / crowd.total;
    stage_pass(s, span_ms(SETTLE_MS));
    figures[CONTENDED_MESSAGES] = s.traffic->messages[ALGORITHM] / crowd.total;
    figures[CONTENDED_LEDGER_MESSAGES] = s.traffic->messages[LEDGER] / crowd.total;
    figures[CONTENDED_WAKES] = s.traffic->messages[WAKE] / crowd.total;
    if (s.traffic->vote_requests > 0)
        figures[CONTENDED_TRIES] = s.traffic->vote_requests / (t->nodes - 1) / crowd.total;
    figures[FAIRNESS] = fairness(&crowd);
    return stage_close(s, t, err);
}

/* The victim holds the algorithm's turn when it goes. Its client releases through a survivor. */
static bool measure_recovery(struct trial *t, enum figure which, struct error *err)
{
    struct stage s = open_warm(t);
    struct world *w = s.world;
    struct machine *victim = w->machines[which == MEMBER_CRASH_MS ? 1 : t->nodes - 1];
    struct user *holder = user_add(w, "holder", victim);
    struct call *held = await_grant(s, lock(holder));
    struct call *waiting = lock(user_add(w, "waiter", w->machines[0]));
    stage_pass(s, span_ms(SETTLE_MS));

    struct mono_time start = w->now;
    (which == COORDINATOR_SILENCE_MS ? machine_power_off : machine_crash)(victim);
    user_hang_up(holder);
    holder->machine = w->machines[0];
    unlock(holder, held);
    await_grant(s, waiting);
    t->figures[which] = ms_between(start, w->now);
    return stage_close(s, t, err);
}

bool compare_mutex(struct trial *t, struct error *err)
{
    stage_blank_figures(t);
    if (!measure_alone(t, err) || !measure_contention(t, err))
        return false;
    /* One of two nodes is no majority. */
    for (int which = MEMBER_CRASH_MS; which <= COORDINATOR_SILENCE_MS && t->nodes > 2; which++)
        if (!measure_recovery(t, which, err))
            return false;
    return true;
}
