#include "cluster/links.h"

#include "base/text.h"
#include "cluster/hello.h"
#include "wire/refusal.h"

enum {
    BEATS_PER_TIMEOUT = 5,
    STRIKES_MAX = 6,
    STEADY_TIMEOUTS = 20, /* A link that lasted this long starts afresh with its strikes. */
    BACKLOG_MAX = PEER_MESSAGE_MAX * 2,
    BODY_KEPT = 1 << 20,
};

void links_init(struct links *l, struct host *host, struct store *store)
{
    *l = (struct links){.host = host, .store = store, .roster = &store->roster};
    l->to[links_self(l)].incarnation = host->incarnation;
    l->to[links_self(l)].weight = host->settings.weight;
}

void links_free(struct links *l)
{
    buffer_free(&l->body);
}

static bool we_dial(const struct links *l, int slot)
{
    return strcmp(links_name(l, links_self(l)), links_name(l, slot)) < 0;
}

static void end_dial(struct links *l, int slot)
{
    struct link *link = &l->to[slot];
    if (link->dial)
        channel_close(l->host, link->dial);
    link->dial = NULL;
    bool eager = we_dial(l, slot) && !link->problem.text[0];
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
    hello_put(links_compose(l), l->host, l->roster);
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

/* From here on links carry the cluster's id, so all are made anew once it is on disk. */
static void form(struct links *l, const uint64_t directory_ids[NODES_MAX])
{
    roster_form(l->roster, directory_ids);
    l->store->changed = true;
    l->open = false;
    NODE_SET_EACH (slot, links_peers(l)) {
        if (l->to[slot].channel)
            close_link(l, slot);
        end_dial(l, slot);
        l->to[slot].dial_at = l->host->now;
    }
}

static void form_if_all_met(struct links *l)
{
    if (l->roster->cluster_id || l->up != links_peers(l))
        return;
    uint64_t directory_ids[NODES_MAX];
    memcpy(directory_ids, l->roster->directory_ids, sizeof directory_ids);
    NODE_SET_EACH (slot, l->up)
        directory_ids[slot] = l->to[slot].directory_id;
    form(l, directory_ids);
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
    link->directory_id = hello->roster.directory_ids[slot];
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

/* Returns the sender, or records why it is refused. */
static int identify(struct links *l, int dialled, struct message *message, struct hello *hello)
{
    struct error err;
    hello_take(&message->body, hello);
    bool readable = message->kind == MSG_HELLO && !message->body.failed;
    int slot = readable ? roster_find(l->roster, hello_sender(hello)) : NO_NODE;

    if (!readable && dialled == NO_NODE)
        return NO_NODE;
    if (!readable)
        error_set(&err, "what answers at the address of node %s is not a baton node",
                  links_name(l, dialled));
    else if (dialled != NO_NODE && slot != dialled)
        error_set(&err, "node %s answers at the address given for node %s", hello_sender(hello),
                  links_name(l, dialled));
    else if (hello_check(hello, &l->host->settings, l->roster, &err))
        return slot;

    if (dialled != NO_NODE)
        slot = dialled;
    bool known = set_has(links_peers(l) & ~l->up, slot);
    problem_set(l->host, known ? &l->to[slot].problem : &l->stranger, "%s", err.text);
    if (!known)
        l->stranger_until = host_after(l->host, host_timeouts(l->host, 10));
    return NO_NODE;
}

/* Returns whether the channel is now the link to `slot`. */
static bool accept_peer(struct links *l, int slot, bool dialled, struct channel *channel,
                        const struct hello *hello)
{
    struct link *link = &l->to[slot];
    if (!link->channel)
        problem_clear(&link->problem);
    if (hello->roster.cluster_id && !l->roster->cluster_id) {
        form(l, hello->roster.directory_ids);
        return false;
    }
    if (hello->roster.cluster_id != l->roster->cluster_id)
        return false; /* It adopts ours now, and calls again. */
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
        problem_set(l->host, &l->stranger, "%s", why.text);
        l->stranger_until = host_after(l->host, host_timeouts(l->host, 10));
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
    int slot = l->open ? identify(l, dialled, message, &hello) : NO_NODE;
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
    if (host_reached(l->host, l->stranger_until))
        problem_clear(&l->stranger);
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
    NODE_SET_EACH (slot, to & l->up) {
        struct channel *channel = l->to[slot].channel;
        message_put(&channel->out, kind, lamport_tick(&l->host->lamport), buffer_bytes(&l->body));
        channel_touch_first(l->host, channel);
    }
}

node_set links_present(const struct links *l, const struct view *view)
{
    node_set present = 0;
    NODE_SET_EACH (slot, links_reach(l))
        if (view_lists(view, slot, l->to[slot].incarnation))
            present |= set_of(slot);
    return present;
}
