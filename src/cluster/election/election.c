#include "cluster/election/election.h"

const struct election_algorithm *election_find(const char *name)
{
    static const struct election_algorithm *const ALL[] = {&BULLY, &RING};
    for (size_t i = 0; i < COUNT_OF(ALL); i++)
        if (bytes_is_word(bytes_of(name), ALL[i]->name))
            return ALL[i];
    return NULL;
}

void election_enter(struct election *e, enum election_phase phase, node_set awaited)
{
    struct host *host = e->links->host;
    e->phase = phase;
    e->awaited = awaited;
    e->until = host_after(host, host_timeouts(host, phase == ELECTION_RUNNING ? 1 : 2));
}

struct buffer *election_compose(struct election *e)
{
    struct buffer *body = links_compose(e->links);
    put_number(body, e->epoch);
    return body;
}

void election_turn(struct election *e, bool wanted)
{
    bool decided = e->phase == ELECTION_WAITING || e->phase == ELECTION_WON;
    if (decided && (!(e->awaited & e->willing) || host_reached(e->links->host, e->until)))
        e->phase = ELECTION_IDLE;
    if (e->phase == ELECTION_IDLE && wanted && set_has(e->willing, links_self(e->links)))
        e->algorithm->start(e);
    if (e->phase == ELECTION_RUNNING)
        e->algorithm->review(e);
}

void election_on_message(struct election *e, int from, struct message *m)
{
    if (take_number(&m->body) == e->epoch && !m->body.failed)
        e->algorithm->on_message(e, from, m);
}
