#include "cluster/roster.h"

#include <ctype.h>
#include <stdio.h>

void roster_found(struct roster *r, const struct settings *settings, uint64_t directory_id)
{
    *r = (struct roster){.nodes = set_of(settings->founder_count) - 1};
    NODE_SET_EACH (slot, r->nodes)
        memcpy(r->names[slot], settings->founders[slot].name, sizeof r->names[slot]);
    r->self = roster_find(r, settings->name);
    BATON_ASSERT(r->self != NO_NODE);
    r->directory_ids[r->self] = directory_id;
}

void roster_form(struct roster *r, const uint64_t directory_ids[NODES_MAX])
{
    struct rng mixer = {0};
    NODE_SET_EACH (slot, r->nodes) {
        r->directory_ids[slot] = directory_ids[slot];
        mixer.state = rng_next(&mixer) ^ directory_ids[slot];
    }
    r->cluster_id = rng_next(&mixer) | 1;
}

int roster_find(const struct roster *r, const char *name)
{
    NODE_SET_EACH (slot, r->nodes)
        if (strcmp(r->names[slot], name) == 0)
            return slot;
    return NO_NODE;
}

bool roster_same_names(const struct roster *a, const struct roster *b)
{
    NODE_SET_EACH (slot, a->nodes)
        if (roster_find(b, a->names[slot]) != slot)
            return false;
    return a->nodes == b->nodes;
}

struct name_list roster_list(const struct roster *r, node_set nodes)
{
    struct name_list list = {""};
    size_t used = 0;
    NODE_SET_EACH (slot, nodes)
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%s",
                                 used ? ", " : "", r->names[slot]);
    return list;
}

bool roster_valid_name(const char *name)
{
    size_t length = 0;
    for (; name[length]; length++)
        if (!isalnum((unsigned char)name[length]) && !strchr(".-_", name[length]))
            return false;
    return length > 0 && length <= NODE_NAME_MAX;
}

void roster_put(struct buffer *out, const struct roster *r)
{
    put_number(out, r->cluster_id);
    put_number(out, r->nodes);
    put_number(out, (uint64_t)r->self);
    NODE_SET_EACH (slot, r->nodes) {
        put_text(out, r->names[slot]);
        put_number(out, r->directory_ids[slot]);
    }
}

void roster_take(struct reader *in, struct roster *r)
{
    *r = (struct roster){.cluster_id = take_number(in)};
    r->nodes = (node_set)take_at_most(in, EVERY_SLOT);
    r->self = (int)take_at_most(in, NODES_MAX - 1);
    NODE_SET_EACH (slot, r->nodes) {
        take_text(in, r->names[slot], sizeof r->names[slot]);
        r->directory_ids[slot] = take_number(in);
        if (!roster_valid_name(r->names[slot]))
            reader_fail(in);
    }
    if (!set_has(r->nodes, r->self))
        reader_fail(in);
}
