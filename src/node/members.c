#include "node/members.h"

#include <stdio.h>

#include "base/text.h"
#include "node/session.h"
#include "node/status.h"
#include "wire/limits.h"

static void put_list(struct session *s)
{
    const struct store *store = &s->node->store;
    const struct roster *roster = store->listed ? &store->roster : &store->base.roster;
    struct buffer *out = &s->channel.out;
    resp_put_array(out, (size_t)set_size(roster->nodes));
    NODE_SET_EACH (slot, roster->nodes) {
        resp_put_map(out, s->version, 4);
        resp_put_text_field(out, "name", roster->names[slot]);
        resp_put_text_field(out, "address", address_show(&roster->addresses[slot]).text);
        resp_put_text_field(out, "role", status_role(s->node, slot));
        resp_put_int_field(out, "added", (int64_t)roster->added[slot]);
    }
}

static bool parse_change(const struct bytes *args, size_t count, struct change *change,
                         struct error *err)
{
    *change = (struct change){.add = count == 3 && bytes_is_word(args[0], "ADD")};
    int64_t added = INT64_MAX;
    bool remove = bytes_is_word(args[0], "REMOVE") &&
                  (count == 2 || (count == 3 && text_to_int(args[2], &added) && added >= 0));
    if (!change->add && !remove)
        return error_set(err, "use MEMBERS, MEMBERS ADD name host:port, or MEMBERS REMOVE name "
                              "[added]");
    change->added_by = (uint64_t)added;
    if (!roster_parse_name(args[1], change->node.name, err))
        return false;
    if (remove)
        return true;
    struct address_text address;
    snprintf(address.text, sizeof address.text, "%.*s", (int)args[2].size, args[2].data);
    if (strlen(address.text) != args[2].size)
        return error_set(err, "'%s' is not HOST:PORT", text_show(args[2]).text);
    return address_parse(address.text, DEFAULT_PORT, &change->node.address, err);
}

/* Returns where to write the reply. */
static struct buffer *finish(struct node *n)
{
    struct session *s = n->members.session;
    n->members.session = NULL;
    s->barred = false;
    channel_touch(&n->host, &s->channel);
    session_wake(s);
    return &s->channel.out;
}

static void begin(struct session *s, const struct change *change)
{
    struct node *n = s->node;
    struct members_call *call = &n->members;
    bool proposed = false;
    if (call->session) {
        if (call->change.add != change->add ||
            strcmp(call->change.node.name, change->node.name) != 0) {
            resp_put_error(&s->channel.out, "ERR another change is under way; try again soon");
            return;
        }
        proposed = call->proposed;
        resp_put_error(finish(n), "ERR the change was asked for again on another connection");
    }
    s->barred = true;
    *call = (struct members_call){s, *change, proposed,
                                  host_after(&n->host, span_ms(FAILOVER_WAIT_MS))};
}

void members_run(struct session *s, const struct bytes *args, size_t count)
{
    struct change change;
    struct error err;
    if (count == 0)
        put_list(s);
    else if (!session_may_operate(s))
        resp_put_error(&s->channel.out,
                       "NOAUTH changing the nodes needs the cluster's key or a node's certificate");
    else if (parse_change(args, count, &change, &err))
        begin(s, &change);
    else
        resp_put_error(&s->channel.out, "ERR %s", err.text);
}

static void succeed(struct node *n)
{
    struct session *s = n->members.session;
    resp_put_map(finish(n), s->version, 2);
    resp_put_int_field(&s->channel.out, "changed", n->members.proposed);
    resp_put_text(&s->channel.out, "nodes");
    put_list(s);
}

static void give_up(struct node *n)
{
    if (n->members.proposed)
        resp_put_error(finish(n), "NOQUORUM the change is not confirmed, but may yet be made; see "
                                  "'baton members'");
    else
        resp_put_error(finish(n), "NOQUORUM a change needs an active view");
}

/* A node that has been removed hears of no more views. */
static void pursue_while_unlisted(struct node *n)
{
    struct members_call *call = &n->members;
    if (call->proposed && n->links.excused && membership_has(&n->store.base.roster, &call->change))
        succeed(n);
}

static void pursue(struct node *n)
{
    struct members_call *call = &n->members;
    struct error err;
    if (!n->store.listed) {
        pursue_while_unlisted(n);
    } else if (!views_served(&n->views)) {
        return;
    } else if (membership_has(&n->store.roster, &call->change)) {
        /* The operator may now switch off a removed node, the only other that knows of it. */
        if (n->store.base_saved)
            succeed(n);
    } else if (membership_propose(&n->views, &call->change, &err)) {
        call->proposed = true;
    } else {
        resp_put_error(finish(n), "ERR %s", err.text);
    }
}

void members_turn(struct node *n)
{
    if (n->members.session && host_reached(&n->host, n->members.give_up))
        give_up(n);
    if (n->members.session)
        pursue(n);
    if (!n->members.session && n->consensus.started)
        membership_admit(&n->views, ledger_prepared(&n->ledger));
}

bool members_has_left(const struct node *n)
{
    const struct links *l = &n->links;
    return l->excused && n->store.base_saved && (l->removed || !n->host.settings.join.port);
}
