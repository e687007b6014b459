/* Decides which faults strike, whom, and when. Each world gets only some of the kinds, since a few
 * kinds that recur reach deeper than all of them at once.
 *
 * The windows that matter last a millisecond, and faults at random times would seldom hit one. So
 * most are set off by what a node is doing. */
#include "sim/fault/faults.h"
#include "sim/parts.h"

static const struct kind {
    const char *name;
    fault *strike;
    double chance; /* That a world has it. */
} KINDS[] = {
    {"crash", fault_crash, 0.6},
    {"power cut", fault_power_cut, 0.3},
    {"clean stop", fault_stop, 0.3},
    {"pause", fault_pause, 0.4},
    {"crash of several nodes", fault_crash_several, 0.15},
    {"power cut on all nodes", fault_blackout, 0.1},
    {"clean stop of all nodes", fault_stop_all, 0.1},
    {"slow disk", fault_slow_disk, 0.3},
    {"failing disk", fault_failing_disk, 0.2},
    {"tokens run out", fault_token_rush, 0.15},
    {"link reset", fault_reset_link, 0.4},
    {"link cut", fault_cut_link, 0.3},
    {"link cut one way", fault_cut_one_way, 0.3},
    {"node cut off", fault_isolate, 0.4},
    {"node hears nothing", fault_deafen, 0.2},
    {"partition", fault_partition, 0.3},
    {"delay", fault_lag, 0.3},
    {"client cut off", fault_cut_client, 0.2},
};

enum window { AT_RANDOM, IN_ELECTION, IN_START, IN_COPY, IN_LIMITS, IN_WRITE, IN_GRANT, WINDOWS };

static const struct {
    const char *name;
    double chance; /* That one such event sets off a fault, in a cluster of three. */
} WINDOW[WINDOWS] = {
    [AT_RANDOM] = {"at a random time", 0},
    [IN_ELECTION] = {"during an election", 0.08},
    [IN_START] = {"during the start of a view", 0.15},
    [IN_COPY] = {"during a copy of the table", 0.25},
    [IN_LIMITS] = {"during a change of the ceiling or the tokens", 0.25},
    [IN_WRITE] = {"during a write to disk", 0.05},
    [IN_GRANT] = {"while records await acknowledgement", 0.01},
};

struct chaos {
    const struct kind *kinds[COUNT_OF(KINDS)];
    size_t kind_count;
    double keenness[WINDOWS];
    double gap_timeouts; /* The longest between two faults at random times. */
    int budget;          /* Of those in windows. It keeps a run from being all faults. */
    struct alarm timer, ambush;
    struct machine *victim;
    enum window window;
};

struct span fault_length(struct world *w)
{
    struct span length = world_timeouts(w, world_chance(w, 0.3) ? 0.002 : 0.3, 8);
    return mono_since(mono_min(mono_add(w->now, length), w->calm_at), w->now);
}

void fault_inflict(struct world *w, fault *strike, struct machine *victim, const char *when)
{
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        if (KINDS[i].strike == strike)
            tally_add(&w->tally, "faults", KINDS[i].name, 1);
    tally_add(&w->tally, "timing of faults", when, 1);
    strike(w, victim);
}

static void strike(struct world *w, struct chaos *c, struct machine *victim, enum window window)
{
    if (world_is_calm(w))
        return;
    fault_inflict(w, c->kinds[world_pick(w, c->kind_count)]->strike, victim, WINDOW[window].name);
}

static void on_timer(struct world *w, struct alarm *alarm)
{
    struct chaos *c = CONTAINER_OF(alarm, struct chaos, timer);
    struct machine *victim = world_chance(w, 0.5) ? machines_coordinator(w) : NULL;
    strike(w, c, victim ? victim : machines_pick(w), AT_RANDOM);
    c->budget += c->budget < 3 ? 2 : 0;
    if (!world_is_calm(w))
        alarm_set(w, alarm, mono_add(w->now, world_timeouts(w, 0.5, c->gap_timeouts)));
}

static void on_ambush(struct world *w, struct alarm *alarm)
{
    struct chaos *c = CONTAINER_OF(alarm, struct chaos, ambush);
    strike(w, c, c->victim, c->window);
}

static void consider(struct world *w, struct chaos *c, enum window window, struct machine *a,
                     struct machine *b)
{
    if (c->budget == 0 || c->ambush.timer.position || !world_chance(w, c->keenness[window]))
        return;
    c->budget--;
    c->window = window;
    c->victim = world_chance(w, 0.15) ? machines_pick(w) : world_chance(w, 0.5) ? a : b;
    struct span most = window == IN_WRITE ? w->disk_delay.most : w->delay.most;
    struct span after = world_draw(w, (struct range){.most = {most.ns * world_pick(w, 4)}});
    alarm_set(w, &c->ambush, mono_add(w->now, after));
}

static enum window window_of(const struct message *message)
{
    struct reader body = message->body;
    switch (message->kind) {
    case MSG_ELECTION:
    case MSG_COORDINATOR:
        return IN_ELECTION;
    case MSG_PROPOSAL:
        return take_number(&body) == PROPOSE_LIMITS ? IN_LIMITS : IN_ELECTION;
    case MSG_REPORT:
    case MSG_PULL:
        return IN_START;
    case MSG_CHUNK:
        return IN_COPY;
    case MSG_RECORDS:
        return IN_GRANT;
    default:
        return AT_RANDOM;
    }
}

static void on_send(struct world *w, void *self, struct machine *from, struct machine *to,
                    const struct message *message)
{
    enum window window = window_of(message);
    if (window != AT_RANDOM)
        consider(w, self, window, from, to);
}

static void on_write(struct world *w, void *self, struct machine *m)
{
    consider(w, self, IN_WRITE, m, m);
}

static void start(struct world *w, void *self)
{
    static const double GAPS[] = {3, 8, 20}, KEENNESS[] = {0, 0.5, 1, 3};
    struct chaos *c = self;
    while (c->kind_count == 0)
        for (size_t i = 0; i < COUNT_OF(KINDS); i++)
            if (world_chance(w, KINDS[i].chance))
                c->kinds[c->kind_count++] = &KINDS[i];
    for (int window = 0; window < WINDOWS; window++)
        c->keenness[window] =
            WINDOW[window].chance * WORLD_PICK(w, KEENNESS) * 3 / w->machine_count;
    c->gap_timeouts = WORLD_PICK(w, GAPS);
    c->budget = world_chance(w, 0.15) ? 2 : 0; /* For while the cluster forms. */
    c->timer.ring = on_timer;
    c->ambush.ring = on_ambush;
    alarm_set(w, &c->timer, mono_add(w->now, world_timeouts(w, 1, 6)));
}

const struct part CHAOS = {
    .size = sizeof(struct chaos), .start = start, .on_send = on_send, .on_write = on_write};
