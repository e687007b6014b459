/* The first message on a link, each way: who is speaking, and under which settings. */
#pragma once

#include "cluster/roster.h"

struct hello {
    uint64_t protocol;
    struct roster roster; /* As the sender has it; `self` is the sender. */
    uint64_t incarnation;
    int64_t weight;
    struct span failure_timeout;
    char mutex[ALGORITHM_NAME_MAX], election[ALGORITHM_NAME_MAX];
};

void hello_put(struct buffer *out, const struct host *host, const struct roster *roster);
void hello_take(struct reader *in, struct hello *hello);

static inline const char *hello_sender(const struct hello *hello)
{
    return hello->roster.names[hello->roster.self];
}

/* Whether the sender may be linked with. Both ends run this, so both can name the cause. */
bool hello_check(const struct hello *hello, const struct settings *settings,
                 const struct roster *ours, struct error *err);
