/* Who belongs to the cluster. A node is a name and the random id of its data directory: one that
 * lost its directory has forgotten its votes, and must not be taken for its former self. */
#pragma once

#include "base/codec.h"
#include "cluster/host.h"

struct roster {
    uint64_t cluster_id; /* 0 until all the founders have met. */
    node_set nodes;
    int self;
    char names[NODES_MAX][NODE_NAME_MAX + 1];
    uint64_t directory_ids[NODES_MAX]; /* Before the cluster forms, only our own is known. */
};

struct name_list {
    char text[NODES_MAX * (NODE_NAME_MAX + 2)];
};

/* The roster of a new data directory. */
void roster_found(struct roster *r, const struct settings *settings, uint64_t directory_id);
/* Names the cluster after its founders' directories, so that all choose the same id unasked. */
void roster_form(struct roster *r, const uint64_t directory_ids[NODES_MAX]);

int roster_find(const struct roster *r, const char *name);
bool roster_same_names(const struct roster *a, const struct roster *b);
struct name_list roster_list(const struct roster *r, node_set nodes);

/* Whether `name` may name a node: letters, digits, and ".-_". */
bool roster_valid_name(const char *name);

void roster_put(struct buffer *out, const struct roster *r);
void roster_take(struct reader *in, struct roster *r);
