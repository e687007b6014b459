/* The first message on a link, each way: who is speaking, and under which settings.
 *
 * Every release must start it with its range of protocols and its name, and may add fields only at
 * the end. Then any two can agree on a protocol, or say why they cannot. */
#pragma once

#include "cluster/store.h"

struct hello {
    uint64_t protocol_oldest, protocol_newest;
    char name[NODE_NAME_MAX + 1];
    uint64_t directory_id, incarnation;
    struct decree base; /* That of the sender's store. */
    bool base_saved;
    int64_t weight;
    struct span failure_timeout;
    char mutex[ALGORITHM_NAME_MAX], election[ALGORITHM_NAME_MAX];
};

void hello_put(struct buffer *out, const struct store *store);
void hello_take(struct reader *in, struct hello *hello);

static inline const char *hello_sender(const struct hello *hello)
{
    return hello->name;
}

/* The newest protocol that both ends speak, or 0. */
unsigned hello_protocol(const struct hello *hello);

/* Whether the sender has a later roster than ours, or has one while we have none. */
bool hello_is_ahead(const struct hello *hello, const struct store *store);

/* Both ends run these, so both can name the cause. The first says whether the sender's roster is to
 * be believed; the second, whether the later of the two rosters lists both nodes. */
bool hello_check(const struct hello *hello, const struct store *store, struct error *err);
bool hello_check_listed(const struct hello *hello, const struct store *store, struct error *err);
