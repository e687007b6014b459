/* libraft's structures as bytes, for links and for the data file. What is taken is allocated as
 * libraft expects to free it. */
#pragma once

#include <raft.h>

#include "base/codec.h"

static inline raft_id raft_id_of(int slot)
{
    return (raft_id)slot + 1;
}

/* libraft's "nobody", 0, becomes NO_NODE. */
static inline int raft_slot_of(raft_id id)
{
    return (int)id - 1;
}

/* libraft wants a distinct address for each server, and never looks inside one. */
const char *raft_address_of(int slot);

struct raft_buffer raft_buffer_copy(struct bytes b);

static inline struct bytes raft_buffer_bytes(const struct raft_buffer *b)
{
    return (struct bytes){b->base, b->len};
}

void raft_entry_put(struct buffer *out, const struct raft_entry *entry);
/* Steps over one entry. Its buffer points into the input. */
struct raft_entry raft_entry_peek(struct reader *in);
/* Returns NULL for none, or on failure. */
struct raft_entry *raft_entries_take(struct reader *in, size_t count);

void raft_snapshot_put(struct buffer *out, const struct raft_snapshot *snapshot);
/* Returns NULL on failure. */
struct raft_snapshot *raft_snapshot_take(struct reader *in);
void raft_snapshot_free(struct raft_snapshot *snapshot);

void raft_message_put(struct buffer *out, const struct raft_message *m);
/* On failure nothing is left allocated. */
bool raft_message_take(struct reader *in, int from, struct raft_message *m);
/* For one that was taken, and is not given to libraft. */
void raft_message_free(struct raft_message *m);
