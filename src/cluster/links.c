#include "cluster/links.h"

#include <inttypes.h>

#include "base/text.h"
#include "cluster/hello.h"
#include "wire/refusal.h"

enum {
    BEATS_PER_TIMEOUT = 5,
    STRIKES_MAX = 6,
    STEADY_TIMEOUTS = 20,   /* A link that lasted this long starts afresh with its strikes. */
    LISTENING_TIMEOUTS = 4, /* Longer than from one dial to the next. */
    BACKLOG_MAX = PEER_MESSAGE_MAX * 2,
    BODY_KEPT = 1 << 20,
};

static void fill_own_slot(struct links *l)
{
    l->to[links_self(l)].incarnation = l->host->incarnation;
    l->to[links_self(l)].directory_id = l->store->directory_id;
    l->to[links_self(l)].weight = l->host->settings.weight;
}

/* A node that grew into a cluster and then lost its directory looks like a new one. If it founded
 * another cluster, both would grant the same locks. Its old peers will call it. */
static void listen_before_founding(struct links *l)
{
    struct span wait = host_timeouts(l->host, LISTENING_TIMEOUTS);
    l->found_at = host_after(l->host, wait);
    host_log(l->host, "the data directory is new: founding a cluster in %s, unless one calls first",
             text_show_span(wait).text);
}

void links_init(struct links *l, struct host *host, struct store *store)
{
    *l = (struct links){.host = host, .store = store, .roster = &store->roster};
    fill_own_slot(l);
    if (host->settings.exposed && !l->roster->cluster_id && store->listed && !links_peers(l))
        listen_before_founding(l);
}

void links_free(struct links *l)
{
    buffer_free(&l->body);
}

static bool we_dial(const struct links *l, int slot)
{
    node_set voters = l->store->base.voters;
    if (set_has(voters, links_self(l)) != set_has(voters, slot))
        return set_has(voters, links_self(l));
    return strcmp(links_name(l, links_self(l)), links_name(l, slot)) < 0;
}

static void end_dial(struct links *l, int slot)
{
    struct link *link = &l->to[slot];
    if (link->dial)
        channel_close(l->host, link->dial);
    link->dial = NULL;
    bool eager = (l->store->listed ? we_dial(l, slot) : !l->excused) && !link->problem.text[0];
    link->dial_at = host_after(l->host, eager ? links_beat(l) : host_timeouts(l->host, 2));
}

static void close_link(struct links *l, int slot)
{
    struct link *link = &l->to[slot];
    channel_close(l->host, link->channel);
    link->channel = NULL;
    link->dial_at = host_after(l->host, links_beat(l));
    l->up &= ~set_of(slot);
    l->rose &= ~set_of(slot);
    l->fell |= set_of(slot);
}

void links_drop(struct links *l, int slot, const char *why)
{
    struct link *link = &l->to[slot];
    if (!link->channel)
        return;
    close_link(l, slot);
    if (!l->roster->cluster_id)
        return;
    host_log(l->host, "link to %s is down: %s", links_name(l, slot), why);
    if (host_reached(l->host, mono_add(link->up_since, host_timeouts(l->host, STEADY_TIMEOUTS))))
        link->strikes = 0;
    else if (link->strikes < STRIKES_MAX)
        link->strikes++;
}

static void say_hello(struct links *l, struct channel *channel)
{
    hello_put(links_compose(l), l->store);
    message_put(&channel->out, MSG_HELLO, lamport_tick(&l->host->lamport), buffer_bytes(&l->body));
    channel_touch(l->host, channel);
}

int links_to_dial(const struct links *l)
{
    NODE_SET_EACH (slot, l->open ? links_peers(l) & ~l->up : 0)
        if (!l->to[slot].dial && host_reached(l->host, l->to[slot].dial_at))
            return slot;
    return NO_NODE;
}

void links_dial(struct links *l, int slot, struct channel *channel)
{
    l->to[slot].dial = channel;
    l->to[slot].dial_at = host_after(l->host, host_timeouts(l->host, 1));
    buffer_append(&channel->out, &(unsigned char){PEER_MARK}, 1);
    say_hello(l, channel);
}

void links_log_roster(const struct links *l)
{
    const struct roster *r = &l->store->base.roster;
    const char *name = l->store->name;
    if (l->store->listed)
        host_log(l->host, "node %s of cluster %016" PRIx64 " (%s)", name, r->cluster_id,
                 roster_list(r, r->nodes).text);
    else
        host_log(l->host,
                 "node %s is no longer in cluster %016" PRIx64 " (%s); asking it to confirm", name,
                 r->cluster_id, roster_list(r, r->nodes).text);
}

void links_adopt(struct links *l, const struct decree *decree)
{
    struct roster before = *l->roster;
    bool was_listed = l->store->listed;
    store_rebase(l->store, decree);
    store_locate(l->store);
    l->removed = !l->store->listed && (was_listed || l->removed);
    l->excused = false;
    /* From here on links carry the cluster's id, so all are made anew once it is on disk. */
    if (!before.cluster_id)
        l->open = false;
    else if (was_listed != l->store->listed)
        links_log_roster(l);

    bool settled = l->open && l->store->listed && links_self(l) == before.self;
    NODE_SET_EACH (slot, EVERY_SLOT) {
        struct link *link = &l->to[slot];
        if (link->channel && settled && before.added[slot] == l->roster->added[slot] &&
            roster_admits(l->roster, before.names[slot], link->directory_id) == slot)
            continue;
        if (link->channel)
            close_link(l, slot);
        end_dial(l, slot);
        link->dial_at = l->host->now;
        link->strikes = 0;
        problem_clear(&link->problem);
    }
    l->strangers = (struct strangers){0};
    fill_own_slot(l);
}

static void form_if_all_met(struct links *l)
{
    if (l->roster->cluster_id || !l->store->listed || l->up != links_peers(l) ||
        !host_reached(l->host, l->found_at))
        return;
    uint64_t directory_ids[NODES_MAX] = {0};
    NODE_SET_EACH (slot, l->roster->nodes)
        directory_ids[slot] = l->to[slot].directory_id;
    struct roster roster = l->store->base.roster;
    roster_form(&roster, directory_ids);
    decree_init(&l->news, &roster);
    l->has_news = true;
}

static void bring_up(struct links *l, int slot, struct channel *channel, const struct hello *hello)
{
    struct link *link = &l->to[slot];
    links_drop(l, slot, "it made a new one");
    if (link->dial == channel)
        link->dial = NULL;
    end_dial(l, slot);
    link->channel = channel;
    link->serial++;
    link->incarnation = hello->incarnation;
    link->directory_id = hello->directory_id;
    link->protocol = hello_protocol(hello);
    link->weight = hello->weight;
    link->failure_timeout = hello->failure_timeout;
    link->up_since = link->last_heard = l->host->now;
    l->up |= set_of(slot);
    l->rose |= set_of(slot);
    if (l->roster->cluster_id)
        host_log(l->host, "link to %s is up", links_name(l, slot));

    /* This one is no reason to refuse, or the timeout could not be changed a node at a time. */
    struct span ours = l->host->settings.failure_timeout;
    if (hello->failure_timeout.ns != ours.ns)
        problem_set(l->host, &link->problem,
                    "settings disagree: node %s has failure-timeout = %s, and this node has %s",
                    links_name(l, slot), text_show_span(hello->failure_timeout).text,
                    text_show_span(ours).text);
}

static int dialled_on(const struct links *l, const struct channel *channel)
{
    NODE_SET_EACH (slot, links_peers(l))
        if (l->to[slot].dial == channel)
            return slot;
    return NO_NODE;
}

static void refuse(struct links *l, int slot, const struct error *err)
{
    if (!set_has(links_peers(l) & ~l->up, slot)) {
        strangers_note(&l->strangers, l->host, err->text);
        return;
    }
    /* What is wrong with this node itself is said once, not once for each peer. */
    NODE_SET_EACH (other, links_peers(l))
        if (strcmp(l->to[other].problem.text, err->text) == 0)
            l->to[slot].problem = l->to[other].problem;
    problem_set(l->host, &l->to[slot].problem, "%s", err->text);
}

/* Deals with a hello that is about the roster and asks for no link, and returns whether it was. */
static bool exchange_rosters(struct links *l, const struct hello *hello)
{
    const struct store *store = l->store;
    const struct roster *theirs = &hello->base.roster;
    if (hello_is_ahead(hello, store)) {
        if (!links_peers(l) && roster_find(theirs, store->name) != NO_NODE)
            l->found_at = MONO_NEVER;
        /* A directory is not bound to a cluster that has no place for it. */
        l->news = hello->base;
        l->has_news = l->roster->cluster_id ||
                      roster_admits(theirs, store->name, store->directory_id) != NO_NODE;
        return l->has_news;
    }
    if (!theirs->cluster_id)
        return false;
    int sender = roster_admits(theirs, hello->name, hello->directory_id);
    if (!store->listed && !l->excused && theirs->version == l->roster->version &&
        hello->base_saved && set_has(hello->base.voters, sender)) {
        l->excused = true;
        host_log(l->host,
                 "this node has been removed; to bring it back, run 'baton members add "
                 "%s=HOST:PORT' and start it",
                 store->name);
    }
    return !store->listed || sender == NO_NODE;
}

/* A CA may sign for servers that are no nodes of ours. One of those must not be able to list itself
 * in a roster of its own making. A node that is joining believes the address that it was given. */
static bool check_roster_source(const struct links *l, const struct channel *channel,
                                const struct hello *hello, struct error *err)
{
    return !hello_is_ahead(hello, l->store) || proof_allows_operating(&channel->proof, l->roster) ||
           (!l->store->listed && dialled_on(l, channel) != NO_NODE) ||
           error_set(err,
                     "node %s has a later list of the nodes, but this node takes one only from a "
                     "node that it knows; if none is left, start it with an empty data directory "
                     "and --join",
                     hello->name);
}

/* Returns the sender, or records why it is refused. */
static int identify(struct links *l, const struct channel *channel, struct message *message,
                    struct hello *hello)
{
    struct error err;
    int dialled = dialled_on(l, channel);
    hello_take(&message->body, hello);
    bool readable = message->kind == MSG_HELLO && !message->body.failed;
    if (!readable && dialled == NO_NODE)
        return NO_NODE;
    int slot = readable ? roster_find(l->roster, hello->name) : NO_NODE;

    if (!readable) {
        error_set(&err, "what answers at %s is not a baton node",
                  address_show(&l->roster->addresses[dialled]).text);
    } else if (hello_check(hello, l->store, &err) && check_roster_source(l, channel, hello, &err)) {
        if (exchange_rosters(l, hello))
            return NO_NODE;
        if (dialled != NO_NODE && slot != dialled && l->store->listed)
            error_set(&err, "node %s answers at the address given for node %s", hello->name,
                      links_name(l, dialled));
        else if (hello_check_listed(hello, l->store, &err))
            return slot;
    }
    refuse(l, dialled != NO_NODE ? dialled : slot, &err);
    return NO_NODE;
}

/* Returns whether the channel is now the link to `slot`. */
static bool accept_peer(struct links *l, int slot, bool dialled, struct channel *channel,
                        const struct hello *hello)
{
    struct link *link = &l->to[slot];
    const struct roster *theirs = &hello->base.roster;
    if (!link->channel)
        problem_clear(&link->problem);
    if (theirs->cluster_id != l->roster->cluster_id || theirs->version != l->roster->version)
        return false; /* It adopts our roster now, and calls again. */
    if (l->roster->cluster_id && !(l->store->base.voters & (set_of(slot) | set_of(links_self(l)))))
        return false; /* Neither can vouch for the other's address. */
    if (dialled != we_dial(l, slot)) {
        if (!dialled && !link->dial)
            link->dial_at = l->host->now;
        return false;
    }
    bring_up(l, slot, channel, hello);
    form_if_all_met(l);
    return link->channel == channel;
}

void links_on_refused(struct links *l, struct channel *channel, const char *why)
{
    int slot = dialled_on(l, channel);
    if (slot != NO_NODE)
        problem_set(l->host, &l->to[slot].problem, "cannot link with node %s: %s",
                    links_name(l, slot), why);
    channel_close(l->host, channel);
}

/* Turns away a sender that has not proved the name in its hello. It learns why, and no more. */
static bool refuse_impostor(struct links *l, struct channel *channel, struct message message)
{
    struct hello hello;
    struct error why;
    hello_take(&message.body, &hello);
    bool readable = !message.body.failed;
    if (readable ? proof_allows_node(&channel->proof, hello_sender(&hello))
                 : proof_allows_operating(&channel->proof, l->roster))
        return false;
    const char *name = readable ? hello_sender(&hello) : "?";
    if (channel->proof.node_names)
        error_set(&why, "what claims to be node %s has no node's certificate for that name", name);
    else
        error_set(&why, "what claims to be node %s has only the clients' key", name);
    if (dialled_on(l, channel) == NO_NODE) {
        strangers_note(&l->strangers, l->host, why.text);
        buffer_printf(&channel->out, REFUSAL_MARK "%s\r\n", why.text);
    }
    links_on_refused(l, channel, why.text);
    return true;
}

int links_on_hello(struct links *l, struct channel *channel, struct message *message)
{
    if (refuse_impostor(l, channel, *message))
        return NO_NODE;
    struct hello hello;
    int dialled = dialled_on(l, channel);
    int slot = l->open ? identify(l, channel, message, &hello) : NO_NODE;
    if (l->open && dialled == NO_NODE && !message->body.failed)
        say_hello(l, channel);
    if (slot != NO_NODE && accept_peer(l, slot, dialled != NO_NODE, channel, &hello))
        return slot;
    channel_close(l->host, channel);
    return NO_NODE;
}

void links_on_closed(struct links *l, const struct channel *channel)
{
    NODE_SET_EACH (slot, links_peers(l)) {
        if (l->to[slot].channel == channel)
            links_drop(l, slot, "the connection closed");
        if (l->to[slot].dial == channel)
            end_dial(l, slot);
    }
}

static struct mono_time silent_at(const struct links *l, int slot)
{
    return mono_add(l->to[slot].last_heard, l->host->settings.failure_timeout);
}

void links_turn(struct links *l)
{
    NODE_SET_EACH (slot, links_peers(l)) {
        struct link *link = &l->to[slot];
        if (link->channel && host_reached(l->host, silent_at(l, slot)))
            links_drop(l, slot, "it has been silent for the failure timeout");
        else if (link->channel && link->channel->out.size > BACKLOG_MAX)
            links_drop(l, slot, "it does not read what it is sent");
        else if (link->dial && host_reached(l->host, link->dial_at))
            end_dial(l, slot);
    }
    if (l->open)
        form_if_all_met(l);
    strangers_turn(&l->strangers, l->host);
    if (l->body.capacity > BODY_KEPT)
        buffer_free(&l->body);
}

struct mono_time links_deadline(const struct links *l)
{
    struct mono_time next = MONO_NEVER;
    NODE_SET_EACH (slot, l->open ? links_peers(l) : 0)
        next = mono_min(next, l->to[slot].channel ? silent_at(l, slot) : l->to[slot].dial_at);
    return next;
}

struct span links_beat(const struct links *l)
{
    int64_t least_ns = l->host->settings.failure_timeout.ns;
    NODE_SET_EACH (slot, l->up)
        if (l->to[slot].failure_timeout.ns < least_ns)
            least_ns = l->to[slot].failure_timeout.ns;
    return (struct span){least_ns / BEATS_PER_TIMEOUT};
}

void links_send(struct links *l, node_set to, enum message_kind kind)
{
    if (l->host->tap)
        l->host->tap->on_send(l->host->tap, to, kind);
    NODE_SET_EACH (slot, to & l->up) {
        struct channel *channel = l->to[slot].channel;
        message_put(&channel->out, kind, lamport_tick(&l->host->lamport), buffer_bytes(&l->body));
        channel_touch_first(l->host, channel);
    }
}

bool links_heavier(const struct links *l, int a, int b)
{
    if (l->to[a].weight != l->to[b].weight)
        return l->to[a].weight > l->to[b].weight;
    return strcmp(links_name(l, a), links_name(l, b)) > 0;
}

int links_heaviest(const struct links *l, node_set nodes)
{
    int heaviest = NO_NODE;
    NODE_SET_EACH (slot, nodes)
        if (heaviest == NO_NODE || links_heavier(l, slot, heaviest))
            heaviest = slot;
    return heaviest;
}

node_set links_present(const struct links *l, const struct view *view)
{
    node_set present = 0;
    NODE_SET_EACH (slot, links_reach(l))
        if (view_lists(view, slot, l->to[slot].incarnation))
            present |= set_of(slot);
    return present;
}
