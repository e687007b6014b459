#include "cluster/hello.h"

#include <inttypes.h>

#include "base/text.h"
#include "wire/peer.h"

void hello_put(struct buffer *out, const struct store *store)
{
    const struct host *host = store->host;
    put_number(out, PEER_PROTOCOL_OLDEST);
    put_number(out, PEER_PROTOCOL);
    put_text(out, store->name);
    put_number(out, store->directory_id);
    put_number(out, host->incarnation);
    decree_put(out, &store->base);
    put_number(out, store->base_saved);
    put_signed(out, host->settings.weight);
    put_number(out, (uint64_t)host->settings.failure_timeout.ns);
    put_text(out, host->settings.mutex);
    put_text(out, host->settings.election);
}

unsigned hello_protocol(const struct hello *hello)
{
    uint64_t newest =
        hello->protocol_newest < PEER_PROTOCOL ? hello->protocol_newest : PEER_PROTOCOL;
    return newest >= PEER_PROTOCOL_OLDEST && newest >= hello->protocol_oldest ? (unsigned)newest
                                                                              : 0;
}

void hello_take(struct reader *in, struct hello *hello)
{
    *hello = (struct hello){.protocol_oldest = take_number(in)};
    hello->protocol_newest = take_number(in);
    take_text(in, hello->name, sizeof hello->name);
    if (!roster_valid_name(hello->name))
        reader_fail(in);
    if (!hello_protocol(hello))
        return;
    hello->directory_id = take_number(in);
    hello->incarnation = take_number(in);
    decree_take(in, &hello->base);
    hello->base_saved = take_flag(in);
    hello->weight = take_signed(in);
    hello->failure_timeout.ns = (int64_t)take_at_most(in, INT64_MAX);
    take_text(in, hello->mutex, sizeof hello->mutex);
    take_text(in, hello->election, sizeof hello->election);
    if (hello->failure_timeout.ns < NS_PER_MS || !hello->directory_id)
        reader_fail(in);
}

static bool check_same(const char *peer, const char *key, const char *theirs, const char *ours,
                       struct error *err)
{
    return strcmp(theirs, ours) == 0 ||
           error_set(err,
                     "settings disagree: node %s has %s = %s, and this node has %s; give every "
                     "node the same",
                     peer, key, text_show_string(theirs).text, ours);
}

bool hello_is_ahead(const struct hello *hello, const struct store *store)
{
    const struct roster *theirs = &hello->base.roster, *ours = &store->base.roster;
    return theirs->cluster_id && (!ours->cluster_id || theirs->version > ours->version);
}

static bool check_cluster(const char *peer, const struct roster *theirs, const struct roster *ours,
                          struct error *err)
{
    if (theirs->cluster_id && ours->cluster_id && theirs->cluster_id != ours->cluster_id)
        return error_set(err,
                         "node %s belongs to cluster %016" PRIx64 ", and this node to %016" PRIx64
                         "; check its address, or start the stray one with an empty data "
                         "directory and --join",
                         peer, theirs->cluster_id, ours->cluster_id);
    bool both_founders = theirs->nodes && ours->nodes && !theirs->version && !ours->version;
    if (both_founders && !roster_same_names(ours, theirs))
        return error_set(err,
                         "settings disagree: node %s lists the nodes %s, and this node lists %s; "
                         "give every node the same list",
                         peer, roster_list(theirs, theirs->nodes).text,
                         roster_list(ours, ours->nodes).text);
    return both_founders || theirs->cluster_id || ours->cluster_id ||
           error_set(err, "neither node %s nor this one is in a cluster yet, so neither can join",
                     peer);
}

bool hello_check(const struct hello *hello, const struct store *store, struct error *err)
{
    const struct settings *settings = &store->host->settings;
    const char *peer = hello->name;
    if (!hello_protocol(hello))
        return error_set(err,
                         "node %s speaks protocols %" PRIu64 " to %" PRIu64
                         ", and this node %d to %d; upgrade the older of the two",
                         peer, hello->protocol_oldest, hello->protocol_newest, PEER_PROTOCOL_OLDEST,
                         PEER_PROTOCOL);
    if (strcmp(peer, store->name) == 0)
        return error_set(err, "another node is also named %s; give each its own name", peer);
    return check_cluster(peer, &hello->base.roster, &store->base.roster, err) &&
           check_same(peer, "mutex", hello->mutex, settings->mutex, err) &&
           check_same(peer, "election", hello->election, settings->election, err);
}

static bool check_listed(const struct roster *roster, const char *name, uint64_t directory_id,
                         struct error *err)
{
    if (roster_find(roster, name) == NO_NODE)
        return error_set(err,
                         "node %s is not in the cluster; to let it in, run 'baton members add "
                         "%s=HOST:PORT'",
                         name, name);
    return roster_admits(roster, name, directory_id) != NO_NODE ||
           error_set(err,
                     "node %s does not have the data directory that it joined with, so it has "
                     "forgotten its votes; if that is gone, run 'baton members remove %s' and "
                     "then 'baton members add %s=HOST:PORT'",
                     name, name, name);
}

bool hello_check_listed(const struct hello *hello, const struct store *store, struct error *err)
{
    const struct decree *later = hello_is_ahead(hello, store) ? &hello->base : &store->base;
    return check_listed(&later->roster, store->name, store->directory_id, err) &&
           check_listed(&later->roster, hello->name, hello->directory_id, err);
}
