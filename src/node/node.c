#include "node/node.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "node/commands.h"
#include "node/recorder.h"
#include "node/trace_command.h"
#include "wire/refusal.h"

enum { INPUT_KEPT = 4096 };

static void on_change(void *context, struct bytes name)
{
    struct node *n = context;
    watchers_on_change(&n->arbiter.watchers, name);
    contests_on_change(&n->desk.contests, name);
}

struct node *node_create(const struct node_setup *setup, struct mono_time now, struct error *err)
{
    struct node *n = mem_alloc(sizeof *n);
    n->host = (struct host){.settings = setup->settings,
                            .now = now,
                            .rng = {setup->seed},
                            .log = setup->log,
                            .log_context = setup->log_context};
    n->host.incarnation = host_new_id(&n->host);
    if (!store_open(&n->store, &n->host, setup->image, err)) {
        store_free(&n->store);
        free(n);
        return NULL;
    }
    list_init(&n->host.due_channels);
    list_init(&n->connections);
    list_init(&n->resumable);
    links_init(&n->links, &n->host, &n->store);
    consensus_init(&n->consensus, &n->links);
    views_init(&n->views, &n->links, &n->consensus, mutex_find(setup->settings.mutex) != &CENTRAL);
    ledger_init(&n->ledger, &n->views);
    n->ledger.book.on_change = on_change;
    n->ledger.book.context = n;
    arbiter_init(&n->arbiter, &n->ledger, desk_on_reply, &n->desk);
    desk_init(&n->desk, &n->views, &n->arbiter);
    n->command = mem_resize(NULL, 1, sizeof *n->command);
    n->clients_max = setup->clients_max;
    n->check_password = setup->check_password;
    n->started = n->beat_at = now;
    n->stop_by = MONO_NEVER;
    return n;
}

void node_destroy(struct node *n)
{
    trace_command_stop(n);
    n->links.up = 0; /* What the sessions say as they end has nowhere to go. */
    LIST_EACH (s, &n->connections, struct session, link)
        session_free(s);
    desk_free(&n->desk);
    arbiter_free(&n->arbiter);
    ledger_free(&n->ledger);
    consensus_free(&n->consensus);
    links_free(&n->links);
    store_free(&n->store);
    free(n->command);
    free(n);
}

void node_set_time(struct node *n, struct mono_time now)
{
    n->host.now = mono_max(n->host.now, now);
}

/* Tells every part of links that have changed and of a new view, before anything else happens. */
static void settle(struct node *n)
{
    consensus_take_news(&n->consensus);
    node_set fell = n->links.fell, rose = n->links.rose;
    n->links.fell = n->links.rose = 0;
    if (!n->consensus.started)
        return;
    NODE_SET_EACH (slot, fell) {
        views_on_link_down(&n->views, slot);
        ledger_on_link_down(&n->ledger, slot);
        arbiter_on_link_down(&n->arbiter, slot);
    }
    NODE_SET_EACH (slot, rose) {
        consensus_on_link_up(&n->consensus, slot);
        views_on_link_up(&n->views, slot);
        ledger_on_link_up(&n->ledger, slot);
    }
    if (n->consensus.decree.view.epoch != n->views.view.epoch) {
        arbiter_on_view(&n->arbiter);
        bool was_member = n->views.member;
        views_install(&n->views);
        if (was_member || n->views.member) /* After a restart, Raft replays old ones. */
            meter_on_view(&n->meter, &n->views);
        if (n->host.tap)
            recorder_on_view(n);
        ledger_on_view(&n->ledger);
        desk_on_view(&n->desk);
    } else if (set_has(rose, n->views.view.coordinator)) {
        desk_repeat_all(&n->desk);
    }
}

static void dispatch(struct node *n, int from, struct message *m)
{
    switch (m->kind) {
    case MSG_REQUEST:
        arbiter_on_request(&n->arbiter, from, &m->body);
        break;
    case MSG_REPLY:
        desk_on_message(&n->desk, from, &m->body);
        break;
    case MSG_RA_REQUEST:
    case MSG_RA_OK:
    case MSG_WAKE:
    case MSG_TOKEN:
    case MSG_VOTE_REQUEST:
    case MSG_VOTE:
    case MSG_VOTE_RELEASE:
        contests_on_message(&n->desk.contests, from, m);
        break;
    case MSG_REPORT:
    case MSG_PULL:
    case MSG_CHUNK:
    case MSG_NEXT_CHUNK:
    case MSG_RECORDS:
    case MSG_ACK:
        ledger_on_message(&n->ledger, from, m);
        break;
    case MSG_RAFT:
    case MSG_PROPOSAL:
    case MSG_DECREE:
        consensus_on_message(&n->consensus, from, m);
        break;
    case MSG_HEARTBEAT:
    case MSG_ELECTION:
    case MSG_OK:
    case MSG_COORDINATOR:
        views_on_message(&n->views, from, m);
        break;
    case MSG_TIME:
        timekeeping_on_message(&n->time, from, &m->body);
        break;
    default:
        reader_fail(&m->body);
    }
}

static void on_message(struct node *n, struct session *s, struct message *m)
{
    if (n->host.tap && s->role == ROLE_PEER && !m->body.failed)
        recorder_on_message(n, s->peer, m);
    if (m->kind == MSG_STAMP && s->role == ROLE_PEER)
        return;
    lamport_receive(&n->host.lamport, m->lamport);
    if (s->role == ROLE_GREETING) {
        s->peer = links_on_hello(&n->links, &s->channel, m);
        s->role = ROLE_PEER;
    } else {
        if (n->consensus.started && !m->body.failed)
            dispatch(n, s->peer, m);
        if (m->body.failed)
            links_drop(&n->links, s->peer, "it sent a message that is malformed or out of order");
    }
    settle(n);
}

static struct bytes read_peer(struct node *n, struct session *s, struct bytes data)
{
    struct error why;
    if (s->role == ROLE_GREETING && refusal_read(data, &why))
        links_on_refused(&n->links, &s->channel, why.text);
    if (s->role == ROLE_PEER)
        n->links.to[s->peer].last_heard = n->host.now;
    for (struct message m; !s->channel.closing;) {
        if (!message_take(&data, s->role == ROLE_PEER ? PEER_MESSAGE_MAX : PEER_HELLO_MAX, &m))
            break;
        on_message(n, s, &m);
    }
    return data;
}

/* Acts on what the session has left over, followed by `data`. */
static void read_session(struct node *n, struct session *s, struct bytes data)
{
    bool buffered = s->in.size > 0;
    if (buffered) {
        buffer_append(&s->in, data.data, data.size);
        data = buffer_bytes(&s->in);
    }
    struct bytes rest = s->role == ROLE_CLIENT ? session_read(s, data) : read_peer(n, s, data);
    if (buffered)
        buffer_consume(&s->in, data.size - rest.size);
    else
        buffer_append(&s->in, rest.data, rest.size);
    if (s->in.size == 0 && s->in.capacity > INPUT_KEPT)
        buffer_free(&s->in);
    if (s->role == ROLE_CLIENT)
        session_review(s);
}

static void admit_client(struct node *n, struct session *s)
{
    s->role = ROLE_CLIENT;
    s->id = ++n->last_client_id;
    s->channel.patient = true;
    if (++n->client_count <= n->clients_max)
        return;
    resp_put_error(&s->channel.out, "LIMIT this node has %zu clients already", n->clients_max);
    channel_close(&n->host, &s->channel);
}

struct channel *node_accept(struct node *n, struct mono_time now)
{
    node_set_time(n, now);
    return &session_open(n, ROLE_UNKNOWN)->channel;
}

void node_on_input(struct node *n, struct mono_time now, struct channel *channel, struct bytes data)
{
    struct session *s = session_of(channel);
    node_set_time(n, now);
    if (channel->closing || data.size == 0)
        return;
    if (s->role == ROLE_UNKNOWN && (unsigned char)data.data[0] == PEER_MARK) {
        s->role = ROLE_GREETING;
        data = bytes_skip(data, 1);
    } else if (s->role == ROLE_UNKNOWN) {
        admit_client(n, s);
    }
    read_session(n, s, data);
}

void node_on_end(struct node *n, struct mono_time now, struct channel *channel)
{
    struct session *s = session_of(channel);
    node_set_time(n, now);
    if (s->role == ROLE_CLIENT) {
        s->ended = true;
        read_session(n, s, (struct bytes){0});
        return;
    }
    channel_close(&n->host, channel);
    links_on_closed(&n->links, channel);
    settle(n);
}

void node_on_refused(struct node *n, struct channel *channel, const char *why)
{
    links_on_refused(&n->links, channel, why);
}

bool node_knows(struct channel *channel)
{
    enum role role = session_of(channel)->role;
    return role == ROLE_PEER || (role == ROLE_CLIENT && channel->proof.access != ACCESS_NONE);
}

void node_take_for_client(struct node *n, struct channel *channel)
{
    if (session_of(channel)->role == ROLE_UNKNOWN)
        admit_client(n, session_of(channel));
}

void node_on_drained(struct node *n, struct channel *channel)
{
    channel->congested = false;
    channel_touch(&n->host, channel);
    session_wake(session_of(channel));
}

void node_on_closed(struct node *n, struct mono_time now, struct channel *channel)
{
    struct session *s = session_of(channel);
    node_set_time(n, now);
    if (s->role == ROLE_CLIENT)
        n->client_count--;
    else
        links_on_closed(&n->links, channel);
    session_free(s);
    settle(n);
}

void node_on_saved(struct node *n, struct mono_time now, const char *failure)
{
    node_set_time(n, now);
    store_on_written(&n->store, failure);
}

void node_stop(struct node *n, struct mono_time now)
{
    node_set_time(n, now);
    views_own(&n->views)->stopping = true;
    n->stop_by = mono_min(n->stop_by, host_after(&n->host, host_timeouts(&n->host, 4)));
}

/* Whether so many nodes are stopping that the cluster is. */
static bool is_closing(const struct node *n)
{
    return !views_is_majority(&n->views, views_staying(&n->views));
}

bool node_has_stopped(const struct node *n)
{
    const struct views *v = &n->views;
    const struct book *book = &n->ledger.book;
    if (members_has_left(n))
        return true;
    if (n->stop_by.ns == MONO_NEVER.ns)
        return false;
    if (host_reached(&n->host, n->stop_by) || !views_is_majority(v, links_reach(&n->links)))
        return true;
    if (!v->member) /* The others have gone on without it. Its clients still get their replies. */
        return is_closing(n) || !desk_expects_reply(&n->desk);
    /* The last majority stays to lower the lease ceiling, so that the next start is not delayed. */
    return is_closing(n) && views_served(v) &&
           (n->consensus.decree.ceiling_s <= table_longest_lease(&book->table) ||
            book_quarantine_left(book).ns > 0);
}

/* Links are made only under an identity that is on disk. */
static void open_links(struct node *n)
{
    if (n->links.open || !store_is_saved(&n->store))
        return;
    n->links.open = true;
    if (!n->store.roster.cluster_id)
        return;
    links_log_roster(&n->links);
    consensus_start(&n->consensus);
    views_start(&n->views);
}

static void resume_sessions(struct node *n)
{
    LIST_EACH (s, &n->resumable, struct session, resume_link) {
        list_remove(&s->resume_link);
        read_session(n, s, (struct bytes){0});
    }
}

static void run_consensus(struct node *n)
{
    consensus_turn(&n->consensus);
    settle(n);
}

static void take_part(struct node *n, bool beat)
{
    if (beat) {
        consensus_on_beat(&n->consensus);
        ledger_on_beat(&n->ledger);
    }
    run_consensus(n);
    replies_release(&n->arbiter.replies);
    resume_sessions(n);
    contests_turn(&n->desk.contests);
    arbiter_turn(&n->arbiter, is_closing(n));
    ledger_flush(&n->ledger);
    replies_release(&n->arbiter.replies);
    views_turn(&n->views, beat, ledger_serving(&n->ledger), ledger_prepared(&n->ledger));
}

void node_turn(struct node *n, struct mono_time now)
{
    node_set_time(n, now);
    bool beat = host_reached(&n->host, n->beat_at);
    if (beat) {
        n->beat_at = host_after(&n->host, links_beat(&n->links));
        store_turn(&n->store);
        journal_on_beat(n);
        desk_on_beat(&n->desk);
        trace_command_on_beat(n);
    }
    open_links(n);
    links_turn(&n->links);
    settle(n);
    timekeeping_turn(&n->time, &n->views, &n->links);
    if (n->consensus.started) {
        take_part(n, beat);
        members_turn(n);
        return;
    }
    members_turn(n);
    resume_sessions(n);
    if (beat) {
        links_compose(&n->links);
        links_send(&n->links, n->links.up, MSG_HEARTBEAT);
    }
}

struct mono_time node_deadline(const struct node *n)
{
    if (!list_empty(&n->resumable))
        return n->host.now;
    struct mono_time next = mono_min(n->beat_at, n->stop_by);
    next = mono_min(next, links_deadline(&n->links));
    next = mono_min(next, consensus_deadline(&n->consensus));
    next = mono_min(next, ledger_deadline(&n->ledger));
    next = mono_min(next, contests_deadline(&n->desk.contests));
    next = mono_min(next, timekeeping_deadline(&n->time));
    return mono_min(next, arbiter_deadline(&n->arbiter));
}

struct channel *node_take_dial(struct node *n, int *slot)
{
    *slot = links_to_dial(&n->links);
    if (*slot == NO_NODE)
        return NULL;
    struct channel *channel = &session_open(n, ROLE_GREETING)->channel;
    links_dial(&n->links, *slot, channel);
    return channel;
}

struct channel *node_take_channel(struct node *n)
{
    if (list_empty(&n->host.due_channels))
        return NULL;
    struct channel *channel = CONTAINER_OF(n->host.due_channels.next, struct channel, due);
    list_remove(&channel->due);
    return channel;
}

bool node_take_image(struct node *n, struct bytes *image)
{
    return store_take_image(&n->store, image);
}
