/* Finds the waits that can never end. It reads only the coordinator's own book, so it has no stale
 * reports to be misled by.
 *
 * A lock held by owner `a` is taken to stay held while `a`, or any `a/...`, waits. Everything else
 * is taken to finish. The waiters that are still stuck once all that can finish has finished are
 * deadlocked, or wait for some that are. */
#pragma once

#include "ledger/book.h"

/* Refusing one victim does not free another's place. */
typedef void victim_handler(void *context, struct place *victim, const char *cycle);

/* Names the youngest request with an owner in each deadlock that waits for no other, and returns
 * how many. Some may remain once those are refused, so look again unless there were none. */
size_t deadlock_find(struct book *book, victim_handler *handle, void *context);
