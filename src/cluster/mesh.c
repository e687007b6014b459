#include "cluster/mesh.h"

static bool is_meshed(const struct views *v, node_set others)
{
    NODE_SET_EACH (slot, others)
        if (!set_covers(v->stances[slot].hears | set_of(slot), others))
            return false;
    return true;
}

static struct mono_time stalest(const struct views *v, node_set others)
{
    struct mono_time heard = MONO_NEVER;
    NODE_SET_EACH (slot, others)
        heard = mono_min(heard, v->links->to[slot].last_heard);
    return heard;
}

/* Of two nodes that do not hear each other, the one that has been silent longer may have hung. */
static bool is_better(const struct views *v, node_set a, node_set b)
{
    if (set_size(a) != set_size(b))
        return set_size(a) > set_size(b);
    if (set_size(a & v->view.members) != set_size(b & v->view.members))
        return set_size(a & v->view.members) > set_size(b & v->view.members);
    return mono_before(stalest(v, b), stalest(v, a));
}

node_set mesh_largest(const struct views *v, node_set candidates)
{
    node_set others = candidates & v->links->up, best = 0;
    for (node_set group = others; group && best != others; group = (group - 1) & others)
        if (is_meshed(v, group) && is_better(v, group, best))
            best = group;
    return best | set_of(links_self(v->links));
}
