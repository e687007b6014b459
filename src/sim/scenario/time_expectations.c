/* What a scenario can expect of time. States are read from the replies that users get. */
#include <stdlib.h>

#include "base/text.h"
#include "sim/scenario/time.h"
#include "sim/time/clocks.h"

static struct machine_clocks *running_clocks(struct play *p, int node)
{
    struct machine_clocks *m = clocks_of(clocks_need(p->world), play_machine(p, node));
    if (m->service && !m->sleeping.ns)
        return m;
    world_fail(p->world,
               "expected %s to keep time, but it is down, asleep, or before 'synchronise'",
               m->machine->site.name);
    return NULL;
}

static bool read_time(struct play *p, int node, struct time_reading *r)
{
    struct machine_clocks *m = running_clocks(p, node);
    if (m && clocks_read(m, r) != REFERENCE_NONE)
        return true;
    world_fail(p->world, "expected %s to have a time, but found none",
               p->scenario->nodes[node].name);
    return false;
}

static struct shown field_of(struct bytes map, const char *key)
{
    struct bytes value;
    struct resp_item item = {0};
    if (resp_find(map, key, &value))
        resp_take(&value, &item);
    return text_show(item.text);
}

static void state(struct play *p, const struct step *step)
{
    struct machine_clocks *m = running_clocks(p, step->node);
    if (!m)
        return;
    struct buffer status = {0};
    struct error what;
    time_service_put_status(m->service, &status, RESP3);
    error_set(&what, "the time of %s", m->machine->site.name);
    play_expect(p, what.text, step->word, field_of(buffer_bytes(&status), "state").text);
    buffer_free(&status);
}

/* For "source" it compares the state, and for "reason" it looks for a word. */
static void source(struct play *p, const struct step *step)
{
    struct machine_clocks *m = running_clocks(p, step->node);
    if (!m)
        return;
    bool is_reason = strcmp(step->action->name, "reason") == 0;
    struct buffer list = {0};
    time_service_put_sources(m->service, &list, RESP3);
    struct bytes rest = buffer_bytes(&list), one;
    struct shown found = {"no such source"};
    resp_take(&rest, &(struct resp_item){0});
    for (size_t i = 0; i < m->config.source_count && resp_take_value(&rest, &one) == RESP_OK; i++)
        if (servers_find(&m->config.sources[i]) == step->number)
            found = field_of(one, is_reason ? "reason" : "state");
    struct error what;
    error_set(&what, "the %s of server%d at %s", is_reason ? "reason" : "state",
              (int)step->number + 1, m->machine->site.name);
    play_expect(p, what.text, step->word,
                is_reason && strstr(found.text, step->word) ? step->word : found.text);
    buffer_free(&list);
}

static void expect_span(struct play *p, const char *what, const char *side, struct span limit,
                        struct span found)
{
    struct error wanted;
    error_set(&wanted, "%s %s", side, text_show_span(limit).text);
    if ((found.ns < limit.ns) == (strcmp(side, "below") == 0))
        world_say(p->world, NULL, "as expected, %s is %s: %s", what, wanted.text,
                  text_show_span(found).text);
    else
        play_expect(p, what, wanted.text, text_show_span(found).text);
}

static void bound(struct play *p, const struct step *step)
{
    struct time_reading r;
    struct error what;
    error_set(&what, "the error bound of %s", p->scenario->nodes[step->node].name);
    if (read_time(p, step->node, &r))
        expect_span(p, what.text, step->word, step->length, time_reading_error(&r));
}

static void offset(struct play *p, const struct step *step)
{
    struct time_reading r;
    struct error what;
    error_set(&what, "the distance of %s from UTC plus %s", p->scenario->nodes[step->node].name,
              text_show_span(step->shift).text);
    struct utc_time wanted = {clocks_utc(clocks_need(p->world)).ns + step->shift.ns};
    if (read_time(p, step->node, &r))
        expect_span(p, what.text, step->word, step->length,
                    (struct span){llabs(r.now.ns - wanted.ns)});
}

static void apart(struct play *p, const struct step *step)
{
    int64_t least_ns = INT64_MAX, most_ns = 0;
    NODE_SET_EACH (node, step->nodes) {
        struct time_reading r;
        if (!read_time(p, node, &r))
            return;
        least_ns = r.now.ns < least_ns ? r.now.ns : least_ns;
        most_ns = r.now.ns > most_ns ? r.now.ns : most_ns;
    }
    expect_span(p, "the greatest difference between the clocks", step->word, step->length,
                (struct span){most_ns - least_ns});
}

#define SIDES "below|above"

const struct action TIME_EXPECTATIONS[] = {
    {"time", "NW", "NODE STATE", "waiting|synchronised|following|holdover", state},
    {"source", "NVW", "NODE SERVER STATE", "waiting|used|false|undecided|unreachable|refused",
     source},
    {"reason", "NVW", "NODE SERVER WORD",
     "dispersion|synchronised|DENY|RATE|key|certificate|answer", source},
    {"bound", "NWD", "NODE below|above DURATION", SIDES, bound},
    {"offset", "NXWD", "NODE OFFSET below|above DURATION", SIDES, offset},
    {"apart", "WDS", "below|above DURATION NODE...", SIDES, apart},
    {0},
};
