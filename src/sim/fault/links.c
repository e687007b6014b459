/* Faults of the network. Healing a site heals all its links, whichever fault cut them. */
#include "base/text.h"
#include "sim/fault/faults.h"

static void heal(struct world *w, void *subject)
{
    struct site *site = subject;
    world_say(w, site, "has a sound network again");
    site->cut = 0;
    site->lag = (struct span){0};
    MACHINE_EACH (m, w)
        m->site.cut &= ~(UINT64_C(1) << site->index);
    network_wake(w);
}

static void cut(struct world *w, struct site *a, struct site *b)
{
    network_set_cut(w, a, b, true);
    network_set_cut(w, b, a, true);
}

/* Often the coordinator, whose links matter most. */
static struct site *other_than(struct world *w, const struct machine *victim)
{
    struct machine *other = world_chance(w, 0.5) ? machines_coordinator(w) : NULL;
    for (int tries = 0; tries < 4 && (!other || other == victim); tries++)
        other = machines_pick(w);
    return &other->site;
}

void fault_reset_link(struct world *w, struct machine *victim)
{
    struct site *other = other_than(w, victim);
    world_say(w, &victim->site, "has its connection to %s reset", other->name);
    network_reset_between(w, &victim->site, other,
                          world_chance(w, 0.5) ? fault_length(w) : (struct span){0});
}

void fault_cut_link(struct world *w, struct machine *victim)
{
    struct site *other = other_than(w, victim);
    world_say(w, &victim->site, "is cut off from %s", other->name);
    cut(w, &victim->site, other);
    world_after(w, fault_length(w), heal, &victim->site);
}

void fault_cut_one_way(struct world *w, struct machine *victim)
{
    struct site *other = other_than(w, victim);
    world_say(w, &victim->site, "is not heard by %s", other->name);
    network_set_cut(w, &victim->site, other, true);
    world_after(w, fault_length(w), heal, &victim->site);
}

void fault_isolate(struct world *w, struct machine *victim)
{
    world_say(w, &victim->site, "is cut off from all nodes");
    MACHINE_EACH (m, w)
        cut(w, &victim->site, &m->site);
    world_after(w, fault_length(w), heal, &victim->site);
}

void fault_deafen(struct world *w, struct machine *victim)
{
    world_say(w, &victim->site, "hears no node");
    MACHINE_EACH (m, w)
        network_set_cut(w, &m->site, &victim->site, true);
    world_after(w, fault_length(w), heal, &victim->site);
}

/* Some nodes may be on neither side, and reach both. */
void fault_partition(struct world *w, struct machine *victim)
{
    enum { NEAR, FAR, BETWEEN } sides[SITES_MAX] = {NEAR};
    size_t choices = world_chance(w, 0.3) ? 3 : 2;
    MACHINE_EACH (m, w)
        sides[m->site.index] = m == victim ? NEAR : world_pick(w, choices);
    struct span length = fault_length(w);
    MACHINE_EACH (near, w) {
        if (sides[near->site.index] != NEAR)
            continue;
        MACHINE_EACH (far, w) {
            if (sides[far->site.index] != FAR)
                continue;
            world_say(w, &near->site, "is cut off from %s", far->site.name);
            cut(w, &near->site, &far->site);
        }
        world_after(w, length, heal, &near->site);
    }
}

void fault_lag(struct world *w, struct machine *victim)
{
    victim->site.lag = world_timeouts(w, 0.02, 1.5);
    world_say(w, &victim->site, "sends up to %s late", text_show_span(victim->site.lag).text);
    world_after(w, fault_length(w), heal, &victim->site);
}

/* It loses its requests, its replies, or both. */
void fault_cut_client(struct world *w, struct machine *victim)
{
    LIST_EACH (u, &w->users, struct user, link) {
        if (u->machine != victim || world_chance(w, 0.5))
            continue;
        int loses = 1 + world_pick(w, 3);
        world_say(w, &u->site, "is cut off from %s", victim->site.name);
        network_set_cut(w, &u->site, &victim->site, loses & 1);
        network_set_cut(w, &victim->site, &u->site, loses & 2);
        world_after(w, fault_length(w), heal, &u->site);
    }
}
