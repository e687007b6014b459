#include "cluster/mesh.h"

/* The members could hear each other when the view was made, and count as doing so until they speak
 * in it. What they said in the last view would favour that one's members, and two sets of members
 * could take turns for ever. */
static node_set hears(const struct views *v, int slot)
{
    const struct stance *stance = &v->stances[slot];
    bool sound = v->member && set_has(v->view.members & ~views_broken(v), slot);
    return sound && stance->epoch < v->view.epoch ? stance->hears | v->view.members : stance->hears;
}

static bool is_meshed(const struct views *v, node_set others)
{
    NODE_SET_EACH (slot, others)
        if (!set_covers(hears(v, slot) | set_of(slot), others))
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
