/* All that a node keeps on disk, as one small image that the driver replaces atomically:
 * "baton\n", the format's version, the roster, Raft's term, vote, snapshot and log, and a checksum.
 * Locks are not in it. */
#pragma once

#include "cluster/raft_codec.h"
#include "cluster/roster.h"

enum { STORE_FORMAT = 1, STORE_BYTES_MAX = 16 << 20 };

struct store {
    struct host *host;
    struct roster roster;
    raft_term term;
    raft_id vote;
    struct buffer snapshot, entries; /* Encoded. */
    raft_index first_index;          /* Of `entries`. */
    size_t entry_count;

    bool changed; /* Since the last image was taken. */
    bool writing; /* The driver has `image`. */
    struct buffer image;
    struct mono_time since; /* When the write began, or after a failure when to try again. */
    struct problem problem;
};

/* `image` is what the disk holds, or NULL for a new data directory. On failure, still free it. */
bool store_open(struct store *s, struct host *host, const struct bytes *image, struct error *err);
void store_free(struct store *s);

void store_append(struct store *s, const struct raft_entry *entries, size_t count);
/* Drops the entries from `index` on. */
void store_truncate(struct store *s, raft_index index);
/* Keeps `trailing` entries before the snapshot's end, and all after it. With 0, keeps none. */
void store_set_snapshot(struct store *s, const struct raft_snapshot *snapshot, unsigned trailing);

/* Whether the disk has everything. */
static inline bool store_is_saved(const struct store *s)
{
    return !s->changed && !s->writing;
}

/* Gives the image to write, if one is due. It stays valid until store_on_written(). */
bool store_take_image(struct store *s, struct bytes *image);
/* `failure` is NULL on success. A failed write is tried again. */
void store_on_written(struct store *s, const char *failure);
/* Notices a slow disk. */
void store_turn(struct store *s);
