/* HOLDERS requests that wait for a change. */
#pragma once

#include "lock/replies.h"

struct watchers {
    struct book *book;
    struct replies *replies;
    struct queues queues; /* Not the ledger's: a watch that is repeated loses nothing. */
    struct timers timers;
};

void watchers_init(struct watchers *w, struct book *book, struct replies *replies);
/* Forgets them all. This also frees it. */
void watchers_clear(struct watchers *w);

/* Answers a HOLDERS, now or once there is news for it. */
void watchers_request(struct watchers *w, const struct job *job);
void watchers_on_change(struct watchers *w, struct bytes name);
void watchers_abandon(struct watchers *w, const struct job *notice);
void watchers_on_link_down(struct watchers *w, int slot);
void watchers_turn(struct watchers *w);
