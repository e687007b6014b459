#include "node/timekeeping.h"

static void send_payload(void *context, int node, struct bytes payload)
{
    buffer_append(links_compose(context), payload.data, payload.size);
    links_send(context, set_of(node), MSG_TIME);
}

static const char *name_of(void *context, int node)
{
    return links_name(context, node);
}

void timekeeping_turn(struct timekeeping *t, struct views *views, struct links *links)
{
    if (!t->service)
        return;
    const struct view *v = &views->view;
    int coordinator =
        views->member && views_is_majority(views, links_reach(links)) ? v->coordinator : NO_NODE;
    bool complete = v->members == links->roster->nodes;
    if (v->epoch != t->epoch || coordinator != t->view.coordinator ||
        complete != t->view.complete) {
        t->epoch = v->epoch;
        t->view = (struct time_view){links_self(links), coordinator,
                                     coordinator == NO_NODE ? 0 : v->members, complete};
        time_service_on_view(t->service, t->view,
                             (struct time_links){links, send_payload, name_of});
    }
    if (host_reached(links->host, time_service_deadline(t->service)))
        time_service_tick(t->service);
}

void timekeeping_on_message(struct timekeeping *t, int from, struct reader *body)
{
    if (t->service)
        time_service_on_peer(t->service, from, body);
}
