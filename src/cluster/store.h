/* All that a node keeps on disk, as one small image that the driver replaces atomically:
 * "baton\n", the format's version, the node's identity, the base decree, Raft's term, vote,
 * snapshot and log, and a checksum. Locks are not in it. */
#pragma once

#include "cluster/decree.h"
#include "cluster/raft_codec.h"

enum { STORE_FORMAT = 1, STORE_BYTES_MAX = 16 << 20 };

struct store {
    struct host *host;
    char name[NODE_NAME_MAX + 1];
    uint64_t directory_id;
    struct decree base; /* The one that brought the present roster, and that Raft started from. */
    /* The roster as this node uses it, with the addresses from its settings. If it does not list
     * this node, free slots hold the node and, with an empty name, the address that it joins by. */
    struct roster roster;
    bool listed;

    raft_term term;
    raft_id vote;
    struct buffer snapshot, entries; /* Encoded. */
    raft_index first_index;          /* Of `entries`. */
    size_t entry_count;

    bool changed; /* Since the last image was taken. */
    bool writing; /* The driver has `image`. */
    bool base_saved, base_in_image;
    struct buffer image;
    struct mono_time since; /* When the write began, or after a failure when to try again. */
    bool failing;           /* The last write did. */
    struct problem problem;
};

/* `image` is what the disk holds, or NULL for a new data directory. On failure, still free it. */
bool store_open(struct store *s, struct host *host, const struct bytes *image, struct error *err);
void store_free(struct store *s);

/* Only decodes an image, whoever's it is. On failure, still free the store. */
bool store_decode(struct store *s, struct bytes image, struct error *err);
struct bytes store_encode(struct store *s);

/* Makes `decree` the base, and gives Raft an empty log that starts from it. */
void store_rebase(struct store *s, const struct decree *decree);
/* The decree in Raft's snapshot. */
bool store_snapshot_decree(const struct store *s, struct decree *decree);

/* Derives `roster` and `listed` from the base. */
void store_locate(struct store *s);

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
/* Notices a slow disk, and tries it again now and then. */
void store_turn(struct store *s);
