#include "sim/time/honesty.h"

#include "base/text.h"

static bool meets(const struct time_reading *a, const struct time_reading *b)
{
    return a->earliest.ns <= b->latest.ns && b->earliest.ns <= a->latest.ns;
}

static void fail(const struct machine_clocks *m, const struct time_reading *r,
                 const struct time_reading *theirs, const char *whose)
{
    bool ahead = r->earliest.ns > theirs->latest.ns;
    struct span gap = {ahead ? r->earliest.ns - theirs->latest.ns
                             : theirs->earliest.ns - r->latest.ns};
    world_fail(m->clocks->world, "honest time: the interval of %s lies %s %s %s",
               m->machine->site.name, text_show_span(gap).text, ahead ? "after" : "before", whose);
}

/* False from a node's removal on. If it is added again, it must first be told the time again. */
static bool allows_for(const struct machine_clocks *m, const struct machine_clocks *other)
{
    const struct roster *r = &m->machine->node->store.roster;
    int slot =
        roster_admits(r, other->machine->site.name, other->machine->node->store.directory_id);
    return slot != NO_NODE && r->added[slot] <= other->timed_roster;
}

static void compare(const struct machine_clocks *m, const struct time_reading *r,
                    struct machine_clocks *other)
{
    struct time_reading theirs;
    if (clocks_read(other, &theirs) != REFERENCE_CLUSTER)
        return;
    struct time_allegiance a = time_service_allegiance(m->service),
                           b = time_service_allegiance(other->service);
    if (b.is_master && a.reign == b.reign) {
        struct time_target course = time_service_standing(other->service).target;
        theirs.earliest = theirs.latest = time_target_read(&course, machine_clock(other->machine));
    }
    /* A majority that has restarted, and cannot ask those that still know the time, begins anew.
     * And nobody waits for a node that has been removed. */
    if (a.lineage == b.lineage && !meets(r, &theirs) && allows_for(m, other) &&
        allows_for(other, m))
        fail(m, r, &theirs, other->machine->site.name);
}

void honesty_check(struct machine_clocks *m)
{
    struct clocks *c = m->clocks;
    struct time_reading r;
    enum time_reference reference = clocks_read(m, &r);
    if (reference == REFERENCE_NONE)
        return;
    if (r.now.ns < m->last_now.ns)
        world_fail(c->world, "honest time: the clock of %s went back by %s", m->machine->site.name,
                   text_show_span((struct span){m->last_now.ns - r.now.ns}).text);
    m->last_now = r.now;
    if (reference == REFERENCE_UTC) {
        struct time_reading truth = {.earliest = clocks_utc(c), .latest = clocks_utc(c)};
        if (!meets(&r, &truth))
            fail(m, &r, &truth, "UTC");
        return;
    }
    for (struct machine_clocks *other = c->machines; other < c->machines + MACHINES_MAX; other++)
        if (other != m)
            compare(m, &r, other);
}
