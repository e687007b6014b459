#include "cluster/reasons.h"

#include <stdio.h>

static void add(const struct views *v, struct proposal *p, node_set nodes, const char *what)
{
    size_t used = strlen(p->reason);
    if (nodes)
        snprintf(p->reason + used, sizeof p->reason - used, "%s%s %s", used ? "; " : "",
                 roster_list(v->links->roster, nodes).text, what);
}

void reasons_explain(const struct views *v, struct proposal *p)
{
    const struct view *last = &v->view, *next = &p->view;
    if (last->epoch == 0) {
        snprintf(p->reason, sizeof p->reason, "the cluster has formed");
        return;
    }
    if (!last->incarnations[last->coordinator]) {
        snprintf(p->reason, sizeof p->reason, "the cluster was recovered from one node's data");
        return;
    }
    node_set reach = links_reach(v->links), present = links_present(v->links, last);
    node_set stopping = last->members & reach & ~views_staying(v);
    node_set kept = present & next->members;
    add(v, p, stopping, "will stop");
    add(v, p, last->members & ~reach, "went out of reach");
    add(v, p, last->members & reach & ~present & ~stopping, "restarted");
    add(v, p, present & ~kept & ~stopping, "had a link fail");
    add(v, p, next->members & ~last->members, "came back");
    if (next->coordinator != last->coordinator)
        add(v, p, kept & set_of(last->coordinator), "gave way");
    if (!p->reason[0])
        snprintf(p->reason, sizeof p->reason, "a link failed, and is up again");
}
