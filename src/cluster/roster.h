/* Who belongs to the cluster. A node is a name and the random id of its data directory: one that
 * lost its directory has forgotten its votes, and must not be taken for its former self. */
#pragma once

#include "base/codec.h"
#include "cluster/host.h"

struct roster {
    uint64_t cluster_id; /* 0 until all the founders have met. */
    uint64_t version;    /* Counts changes. */
    node_set nodes;
    node_set founders; /* Those whose address a node's own settings may give. */
    int self;          /* Only in the store's copy. */
    char names[NODES_MAX][NODE_NAME_MAX + 1];
    struct address addresses[NODES_MAX]; /* A founder's has port 0 until the first change. */
    /* 0 for a node that is invited: it has been added, but does not vote until it has caught up. */
    uint64_t directory_ids[NODES_MAX];
    uint64_t added[NODES_MAX]; /* The version that added it. */
};

struct name_list {
    char text[NODES_MAX * (NODE_NAME_MAX + 2)];
};

/* The founders that the settings list. A node that joins has none. */
void roster_found(struct roster *r, const struct settings *settings);
/* Names the cluster after its founders' directories, so that all choose the same id unasked. */
void roster_form(struct roster *r, const uint64_t directory_ids[NODES_MAX]);

void roster_set(struct roster *r, int slot, const struct node_entry *node);
void roster_remove(struct roster *r, int slot);

/* These return NO_NODE if there is none. */
int roster_find(const struct roster *r, const char *name);
/* The slot that this very directory has, or is invited to. */
int roster_admits(const struct roster *r, const char *name, uint64_t directory_id);
int roster_free_slot(const struct roster *r);

node_set roster_voters(const struct roster *r);
/* Whether `next` is the next version, with at most one voter more or less. Then a majority of the
 * one and a majority of the other share a node. */
bool roster_follows(const struct roster *r, const struct roster *next);
bool roster_same_names(const struct roster *a, const struct roster *b);
struct name_list roster_list(const struct roster *r, node_set nodes);

/* Whether `name` may name a node: letters, digits, and ".-_". */
bool roster_valid_name(const char *name);
bool roster_parse_name(struct bytes text, char name[static NODE_NAME_MAX + 1], struct error *err);
/* NAME=HOST:PORT. */
bool roster_parse_node(const char *text, struct node_entry *node, struct error *err);

void roster_put(struct buffer *out, const struct roster *r);
void roster_take(struct reader *in, struct roster *r);
