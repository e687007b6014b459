/* What a scenario can expect. Each compares two texts, so that a failure shows both. */
#include <inttypes.h>

#include "base/text.h"
#include "node/status.h"
#include "sim/scenario/play.h"

void play_expect(struct play *p, const char *what, const char *wanted, const char *found)
{
    if (strcmp(wanted, found) == 0)
        world_say(p->world, NULL, "as expected, %s: %s", what, found);
    else
        world_fail(p->world, "expected %s to be %s, but found %s", what, wanted, found);
}

static void list(struct buffer *out, const struct character *all, uint64_t chosen)
{
    for (; chosen; chosen &= chosen - 1)
        buffer_printf(out, "%s%s", out->size ? " " : "", all[__builtin_ctzll(chosen)].name);
    if (out->size == 0)
        buffer_printf(out, "none");
}

static void expect_set(struct play *p, const char *what, const struct character *all,
                       uint64_t wanted, uint64_t found)
{
    struct buffer texts[2] = {0};
    list(&texts[0], all, wanted);
    list(&texts[1], all, found);
    play_expect(p, what, texts[0].data, texts[1].data);
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
}

/* The node that coordinates the latest view, if that is active. */
static const struct node *serving_node(const struct play *p)
{
    const struct machine *m = machines_coordinator(p->world);
    return m && ledger_serving(&m->node->ledger) ? m->node : NULL;
}

static node_set declared_as(const struct play *p, const struct node *n, node_set slots)
{
    node_set nodes = 0;
    NODE_SET_EACH (slot, slots)
        nodes |= set_of(machine_named(p->world, links_name(&n->links, slot))->site.index);
    return nodes;
}

static void coordinator(struct play *p, const struct step *step)
{
    const struct node *n = serving_node(p);
    expect_set(p, "the coordinator", p->scenario->nodes, step->nodes,
               n ? declared_as(p, n, set_of(n->views.view.coordinator)) : 0);
}

static void members(struct play *p, const struct step *step)
{
    const struct node *n = serving_node(p);
    expect_set(p, "the members", p->scenario->nodes, step->nodes,
               n ? declared_as(p, n, n->views.view.members) : 0);
}

static void expect_number(struct play *p, const char *what, int64_t wanted, uint64_t found)
{
    struct error texts[2];
    error_set(&texts[0], "%" PRId64, wanted);
    error_set(&texts[1], "%" PRIu64, found);
    play_expect(p, what, texts[0].text, texts[1].text);
}

static void epoch(struct play *p, const struct step *step)
{
    uint64_t latest = 0;
    MACHINE_EACH (m, p->world)
        if (m->node && m->node->views.view.epoch > latest)
            latest = m->node->views.view.epoch;
    expect_number(p, "the epoch", step->number, latest);
}

static void state(struct play *p, const struct step *step)
{
    const struct machine *m = play_machine(p, step->node);
    struct error what;
    error_set(&what, "the state of %s", m->site.name);
    play_expect(p, what.text, step->word,
                m->node ? status_state_name(status_state(m->node)) : "down");
}

static void holders(struct play *p, const struct step *step)
{
    uint64_t found = 0;
    PILE_EACH (story, &p->world->history.stories, struct story) {
        if (strcmp(story->name, step->lock) != 0)
            continue;
        PILE_EACH (t, &story->tenures, struct tenure)
            for (int i = 0; i < p->scenario->client_count; i++)
                if (p->users[i] == t->claim->user && mono_before(p->world->now, tenure_end(t)))
                    found |= UINT64_C(1) << i;
    }
    struct error what;
    error_set(&what, "the holders of %s", text_show_string(step->lock).text);
    expect_set(p, what.text, p->scenario->clients, step->clients, found);
}

static void answer(struct play *p, const struct step *step)
{
    const struct call *call = p->latest[step->client];
    struct error what;
    error_set(&what, "the answer to %s", p->users[step->client]->site.name);
    play_expect(p, what.text, step->word, call ? call_outcome_word(call) : "pending");
}

static void sent(struct play *p, const struct step *step)
{
    struct error what;
    error_set(&what, "those to whom %s sent '%s'", p->scenario->nodes[step->node].name,
              message_kind_name(step->kind));
    expect_set(p, what.text, p->scenario->nodes, step->nodes, p->addressed[step->node][step->kind]);
}

static void count(struct play *p, const struct step *step)
{
    struct error what;
    error_set(&what, "the count of '%s' messages", message_kind_name(step->kind));
    expect_number(p, what.text, step->number,
                  p->world->messages[step->kind] - p->sent_before[step->kind]);
}

#define STATES "active|changing|quarantine|no-majority|down"

const struct action EXPECTATIONS[] = {
    {"coordinator", "?S", "NODE|none", NULL, coordinator},
    {"members", "?S", "NODE...|none", NULL, members},
    {"epoch", "#", "NUMBER", NULL, epoch},
    {"state", "NW", "NODE STATE", STATES, state},
    {"holders", "L?H", "LOCK CLIENT...|none", NULL, holders},
    {"answer", "CW", "CLIENT ANSWER", CALL_OUTCOME_WORDS, answer},
    {"sent", "NK?S", "NODE KIND NODE...|none", NULL, sent},
    {"count", "K#", "KIND NUMBER", NULL, count},
    {0},
};
