#include "node/status.h"

#include <inttypes.h>
#include <stdio.h>

enum node_state status_state(const struct node *n)
{
    const struct views *v = &n->views;
    if (v->member && !views_broken(v) && views_served(v))
        return book_quarantine_left(&n->ledger.book).ns > 0 ? STATE_QUARANTINE : STATE_ACTIVE;
    bool formed = n->store.roster.cluster_id != 0 && n->store.listed;
    return formed && views_is_majority(v, links_reach(&n->links)) ? STATE_CHANGING
                                                                  : STATE_NO_MAJORITY;
}

const char *status_state_name(enum node_state state)
{
    static const char *const NAMES[] = {"active", "changing", "quarantine", "no-majority"};
    return NAMES[state];
}

const char *status_role(const struct node *n, int slot)
{
    const struct view *view = &n->views.view;
    if (!set_has(n->consensus.decree.voters, slot))
        return "joining";
    if (status_state(n) == STATE_NO_MAJORITY)
        return "unknown";
    if (!set_has(view->members, slot))
        return "out";
    return slot == view->coordinator ? "coordinator" : "member";
}

static void put_names(struct buffer *out, const struct node *n, node_set nodes)
{
    resp_put_array(out, (size_t)set_size(nodes));
    NODE_SET_EACH (slot, nodes)
        resp_put_text(out, links_name(&n->links, slot));
}

struct texts {
    const char *items[2 * NODES_MAX + 3];
    size_t count;
};

static void add_once(struct texts *texts, const char *text)
{
    for (size_t i = 0; i < texts->count; i++)
        if (strcmp(texts->items[i], text) == 0)
            return;
    BATON_ASSERT(texts->count < COUNT_OF(texts->items));
    if (text[0])
        texts->items[texts->count++] = text;
}

static void put_problems(struct buffer *out, const struct node *n)
{
    struct texts texts = {0};
    add_once(&texts, n->driver_problem.text);
    add_once(&texts, n->store.problem.text);
    NODE_SET_EACH (slot, EVERY_SLOT) {
        add_once(&texts, n->links.to[slot].problem.text);
        add_once(&texts, n->links.strangers.problems[slot].text);
    }

    struct buffer absent = {0};
    node_set missing = links_peers(&n->links) & ~n->links.up;
    if (!n->store.listed) {
        add_once(&texts, "this node is not in the cluster; 'baton members add' lets it in");
    } else if (missing) {
        buffer_printf(
            &absent, "no link to %s%s", roster_list(&n->store.roster, missing).text,
            n->store.roster.cluster_id ? "" : "; a cluster forms when all its nodes first meet");
        add_once(&texts, absent.data);
    }
    resp_put_array(out, texts.count);
    for (size_t i = 0; i < texts.count; i++)
        resp_put_text(out, texts.items[i]);
    buffer_free(&absent);
}

static void put_nodes(struct buffer *out, enum resp_version version, const struct node *n)
{
    const struct links *links = &n->links;
    resp_put_array(out, (size_t)set_size(links->roster->nodes));
    NODE_SET_EACH (slot, links->roster->nodes) {
        resp_put_map(out, version, 5);
        resp_put_text_field(out, "name", links_name(links, slot));
        resp_put_text_field(out, "address", address_show(node_address(n, slot)).text);
        resp_put_int_field(out, "weight", links->to[slot].weight);
        resp_put_text_field(out, "role", status_role(n, slot));
        resp_put_text_field(out, "link",
                            slot == links_self(links)  ? "self"
                            : set_has(links->up, slot) ? "up"
                                                       : "down");
    }
}

void status_put(struct buffer *out, enum resp_version version, const struct node *n)
{
    const struct view *view = &n->views.view;
    const struct roster *roster = &n->store.roster;
    enum node_state state = status_state(n);
    bool working = state == STATE_ACTIVE || state == STATE_QUARANTINE;
    char cluster[17] = "";
    if (roster->cluster_id)
        snprintf(cluster, sizeof cluster, "%016" PRIx64, roster->cluster_id);

    size_t start = out->size;
    resp_put_text_field(out, "node", n->host.settings.name);
    resp_put_text_field(out, "cluster", cluster);
    resp_put_text_field(out, "state", status_state_name(state));
    resp_put_int_field(out, "epoch", (int64_t)view->epoch);
    bool led =
        state != STATE_NO_MAJORITY && set_has(links_present(&n->links, view), view->coordinator);
    resp_put_text_field(out, "coordinator", led ? links_name(&n->links, view->coordinator) : "");
    resp_put_text(out, "members");
    put_names(out, n, view->members);
    resp_put_text_field(out, "mutex", n->host.settings.mutex);
    resp_put_text_field(out, "election", n->host.settings.election);
    resp_put_text_field(out, "version", BATON_VERSION);
    resp_put_int_field(out, "locks", (int64_t)table_count(&n->ledger.book.table));
    resp_put_int_field(out, "waiters", (int64_t)queues_waiters(&n->ledger.book.queues));
    resp_put_int_field(out, "quarantine_ms", span_to_ms_up(book_quarantine_left(&n->ledger.book)));
    /* A node that cannot write cannot vote, so the cluster may have none to spare. */
    resp_put_int_field(out, "safe_to_stop",
                       working && !n->store.failing &&
                           (links_present(&n->links, view) & views_staying(&n->views)) ==
                               roster->nodes);
    resp_put_text(out, "problems");
    put_problems(out, n);
    resp_put_text(out, "nodes");
    put_nodes(out, version, n);
    resp_put_text(out, "time");
    if (n->time.service)
        time_service_put_status(n->time.service, out, version);
    else
        resp_put_nil(out, version);
    resp_insert_map(out, start, version);
}
