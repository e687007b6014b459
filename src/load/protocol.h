/* What a protocol gives the load engine, and what it may call. It does no I/O: it appends requests
 * to `link->out`, and is handed the bytes that arrive. */
#pragma once

#include "base/bytes.h"
#include "base/list.h"
#include "load/load.h"

/* One connection. */
struct load_link {
    const struct load_plan *plan;
    struct buffer out;
    void *session; /* The protocol's own. Zeroed at first, and kept across reconnections. */
    struct load_lane *first_lane; /* The only one, unless the protocol pipelines. */
    struct list awaited;          /* Lanes, in the order of their replies. */
};

/* One user of a lock, with one acquire or release under way at a time. */
struct load_lane {
    struct load_link *link;
    struct bytes name; /* Letters, digits and dashes. A NUL follows it. */
    int64_t token;     /* Of the grant that it holds. */
    struct list in_awaited;
};

struct load_protocol {
    const char *name;
    bool fenced;    /* Its tokens are meant to increase. */
    bool pipelines; /* It can have more than one lane on a link. */
    size_t session_size;

    /* Starts a handshake that ends in load_ready(). NULL if there is none. */
    void (*open)(struct load_link *link);
    /* Frees what open() made. May be NULL. */
    void (*close)(struct load_link *link);
    /* Waits for the lock if it must, and ends in load_granted(). */
    void (*acquire)(struct load_lane *lane);
    /* Ends in load_released(). */
    void (*release)(struct load_lane *lane);
    /* Takes something off the front of `in`, or nothing if more must arrive first. */
    bool (*receive)(struct load_link *link, struct bytes *in, struct error *err);
};

void load_ready(struct load_link *link);
void load_granted(struct load_lane *lane, int64_t token);
void load_released(struct load_lane *lane, bool was_held);

/* For protocols whose replies keep the order of the requests. */
static inline void load_await(struct load_lane *lane)
{
    list_insert_before(&lane->link->awaited, &lane->in_awaited);
}

/* The lane whose reply is next, which is then no longer awaited; NULL if there is none. */
static inline struct load_lane *load_take_awaited(struct load_link *link)
{
    if (list_empty(&link->awaited))
        return NULL;
    struct load_lane *lane = CONTAINER_OF(link->awaited.next, struct load_lane, in_awaited);
    list_remove(&lane->in_awaited);
    return lane;
}
