#include "cluster/hello.h"

#include <inttypes.h>

#include "base/text.h"
#include "wire/peer.h"

void hello_put(struct buffer *out, const struct host *host, const struct roster *roster)
{
    put_number(out, PEER_PROTOCOL);
    roster_put(out, roster);
    put_number(out, host->incarnation);
    put_signed(out, host->settings.weight);
    put_number(out, (uint64_t)host->settings.failure_timeout.ns);
    put_text(out, host->settings.mutex);
    put_text(out, host->settings.election);
}

void hello_take(struct reader *in, struct hello *hello)
{
    hello->protocol = take_number(in);
    roster_take(in, &hello->roster);
    hello->incarnation = take_number(in);
    hello->weight = take_signed(in);
    hello->failure_timeout.ns = (int64_t)take_at_most(in, INT64_MAX);
    take_text(in, hello->mutex, sizeof hello->mutex);
    take_text(in, hello->election, sizeof hello->election);
    if (hello->failure_timeout.ns < NS_PER_MS)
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

/* Whether `formed` remembers another directory for the node that `other` belongs to. */
static bool was_wiped(const struct roster *formed, const struct roster *other)
{
    return formed->cluster_id &&
           formed->directory_ids[other->self] != other->directory_ids[other->self];
}

static bool check_identity(const struct roster *theirs, const struct roster *ours,
                           struct error *err)
{
    const char *peer = theirs->names[theirs->self];
    if (theirs->self == ours->self)
        return error_set(err, "another node is also named %s; give each its own name", peer);
    if (theirs->cluster_id && ours->cluster_id && theirs->cluster_id != ours->cluster_id)
        return error_set(err,
                         "node %s belongs to cluster %016" PRIx64 ", and this node to %016" PRIx64
                         "; check its address and its data directory",
                         peer, theirs->cluster_id, ours->cluster_id);
    if (was_wiped(ours, theirs) || was_wiped(theirs, ours))
        return error_set(err,
                         "node %s does not have the data directory that it joined the cluster "
                         "with, so it has forgotten its votes and cannot take part; start it with "
                         "that directory",
                         was_wiped(ours, theirs) ? peer : ours->names[ours->self]);
    return true;
}

bool hello_check(const struct hello *hello, const struct settings *settings,
                 const struct roster *ours, struct error *err)
{
    const struct roster *theirs = &hello->roster;
    const char *peer = hello_sender(hello);
    if (hello->protocol != PEER_PROTOCOL)
        return error_set(err, "node %s speaks protocol %" PRIu64 ", and this node %d", peer,
                         hello->protocol, PEER_PROTOCOL);
    if (!roster_same_names(ours, theirs))
        return error_set(err,
                         "settings disagree: node %s lists the nodes %s, and this node lists %s; "
                         "give every node the same list",
                         peer, roster_list(theirs, theirs->nodes).text,
                         roster_list(ours, ours->nodes).text);
    return check_identity(theirs, ours, err) &&
           check_same(peer, "mutex", hello->mutex, settings->mutex, err) &&
           check_same(peer, "election", hello->election, settings->election, err);
}
