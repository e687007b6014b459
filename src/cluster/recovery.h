/* Makes one stopped node a cluster of its own, when a majority is gone for good.
 *
 * The survivor may have missed any number of decisions, so it knows neither the last token nor the
 * longest lease. It skips far more tokens than it can have missed, and assumes the worst lease. */
#pragma once

#include "cluster/store.h"

#define RECOVERY_TOKENS_SKIPPED (UINT64_C(1) << 40)

/* Applies all of the log. Whether an entry was committed is not known, but counting it can only
 * raise the tokens. */
void recovery_replay(const struct store *s, struct decree *decree);

/* Rebases a decoded store. Its tokens will also be above `token_seen`. */
bool recovery_apply(struct store *s, uint64_t new_cluster_id, uint64_t token_seen,
                    struct error *err);
