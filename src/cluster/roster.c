#include "cluster/roster.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

void roster_found(struct roster *r, const struct settings *settings)
{
    *r = (struct roster){.self = NO_NODE};
    r->nodes = r->founders = settings->join.port ? 0 : set_of(settings->founder_count) - 1;
    NODE_SET_EACH (slot, r->nodes)
        memcpy(r->names[slot], settings->founders[slot].name, sizeof r->names[slot]);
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

void roster_set(struct roster *r, int slot, const struct node_entry *node)
{
    r->nodes |= set_of(slot);
    r->founders &= ~set_of(slot);
    memcpy(r->names[slot], node->name, sizeof node->name);
    r->addresses[slot] = node->address;
    r->directory_ids[slot] = 0;
    r->added[slot] = r->version;
}

void roster_remove(struct roster *r, int slot)
{
    roster_set(r, slot, &(struct node_entry){0});
    r->nodes &= ~set_of(slot);
}

int roster_find(const struct roster *r, const char *name)
{
    NODE_SET_EACH (slot, r->nodes)
        if (strcmp(r->names[slot], name) == 0)
            return slot;
    return NO_NODE;
}

int roster_admits(const struct roster *r, const char *name, uint64_t directory_id)
{
    int slot = roster_find(r, name);
    bool taken = set_has(roster_voters(r), slot) && r->directory_ids[slot] != directory_id;
    return taken ? NO_NODE : slot;
}

int roster_free_slot(const struct roster *r)
{
    return r->nodes == EVERY_SLOT ? NO_NODE : __builtin_ctz(~r->nodes);
}

node_set roster_voters(const struct roster *r)
{
    node_set voters = 0;
    NODE_SET_EACH (slot, r->nodes)
        if (r->directory_ids[slot])
            voters |= set_of(slot);
    return voters;
}

bool roster_follows(const struct roster *r, const struct roster *next)
{
    int changes = 0;
    NODE_SET_EACH (slot, EVERY_SLOT)
        if (r->directory_ids[slot] != next->directory_ids[slot])
            changes += (r->directory_ids[slot] != 0) + (next->directory_ids[slot] != 0);
    return next->cluster_id == r->cluster_id && next->version == r->version + 1 && changes <= 1;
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

bool roster_parse_name(struct bytes text, char name[static NODE_NAME_MAX + 1], struct error *err)
{
    snprintf(name, NODE_NAME_MAX + 1, "%.*s", (int)text.size, text.data);
    return (strlen(name) == text.size && roster_valid_name(name)) ||
           error_set(err,
                     "'%s' is no name for a node; use 1 to %d letters, digits, '.', '-' or '_'",
                     text_show(text).text, NODE_NAME_MAX);
}

bool roster_parse_node(const char *text, struct node_entry *node, struct error *err)
{
    const char *address = text + strcspn(text, "=");
    struct bytes name = {text, (size_t)(address - text)};
    if (!*address++)
        return error_set(err, "'%s' is not NAME=HOST:PORT", text_show_string(text).text);
    while (name.size > 0 && isblank((unsigned char)name.data[name.size - 1]))
        name.size--;
    return roster_parse_name(name, node->name, err) &&
           address_parse(address + strspn(address, " \t"), DEFAULT_PORT, &node->address, err);
}

void roster_put(struct buffer *out, const struct roster *r)
{
    put_number(out, r->cluster_id);
    put_number(out, r->version);
    put_number(out, r->nodes);
    put_number(out, r->founders);
    NODE_SET_EACH (slot, r->nodes) {
        put_text(out, r->names[slot]);
        put_text(out, r->addresses[slot].host);
        put_number(out, r->addresses[slot].port);
        put_number(out, r->directory_ids[slot]);
        put_number(out, r->added[slot]);
    }
}

void roster_take(struct reader *in, struct roster *r)
{
    *r = (struct roster){.cluster_id = take_number(in), .self = NO_NODE};
    r->version = take_at_most(in, INT64_MAX);
    r->nodes = (node_set)take_at_most(in, EVERY_SLOT);
    r->founders = (node_set)take_at_most(in, EVERY_SLOT) & r->nodes;
    NODE_SET_EACH (slot, r->nodes) {
        take_text(in, r->names[slot], sizeof r->names[slot]);
        take_text(in, r->addresses[slot].host, sizeof r->addresses[slot].host);
        r->addresses[slot].port = (uint16_t)take_at_most(in, UINT16_MAX);
        r->directory_ids[slot] = take_number(in);
        r->added[slot] = take_at_most(in, r->version);
        const char *host = r->addresses[slot].host; /* A founder's is in the settings instead. */
        if (!roster_valid_name(r->names[slot]) || (*host && !address_is_host(host)))
            reader_fail(in);
    }
    if (r->cluster_id && !roster_voters(r))
        reader_fail(in);
}
