/* ZooKeeper's lock recipe over its own wire protocol (Jute records, each after its length): create
 * an ephemeral sequential child, list the children, and unless first, watch the one just ahead. */
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "protocols.h"

enum { OP_CREATE = 1, OP_DELETE = 2, OP_GET_DATA = 4, OP_GET_CHILDREN = 8 };
enum { XID_WATCH_EVENT = -1, ERROR_NO_NODE = -101, ERROR_NODE_EXISTS = -110 };
enum { PERSISTENT = 0, EPHEMERAL_SEQUENTIAL = 3, ALL_PERMISSIONS = 31, ANY_VERSION = -1 };
enum { PASSWORD_SIZE = 16, SEQUENCE_DIGITS = 10 };

enum step { CONNECTING, MAKING_PARENT, QUEUEING, LISTING, WATCHING, DELETING };

struct session {
    int64_t id; /* Resumed after a reconnection, as ZooKeeper's own clients do. */
    char password[PASSWORD_SIZE];
    int32_t xid;
    enum step step;
    int64_t sequence; /* Of our child. */
    size_t frame_start;
};

static void put_int(struct buffer *out, int32_t value)
{
    buffer_append(out, &(uint32_t){htobe32((uint32_t)value)}, 4);
}

static void put_long(struct buffer *out, int64_t value)
{
    buffer_append(out, &(uint64_t){htobe64((uint64_t)value)}, 8);
}

static void put_bytes(struct buffer *out, struct bytes b)
{
    put_int(out, (int32_t)b.size);
    buffer_append(out, b.data, b.size);
}

/* A record that is cut short reads as zeroes. */
static struct bytes take(struct bytes *in, size_t size)
{
    struct bytes front = {in->data, size < in->size ? size : in->size};
    *in = bytes_skip(*in, front.size);
    return front;
}

static uint64_t take_number(struct bytes *in, size_t size)
{
    struct bytes digits = take(in, size);
    uint64_t value = 0;
    for (size_t i = 0; i < digits.size; i++)
        value = value << 8 | (unsigned char)digits.data[i];
    return value;
}

static int32_t take_int(struct bytes *in)
{
    return (int32_t)take_number(in, 4);
}

static struct bytes take_bytes(struct bytes *in)
{
    return take(in, take_number(in, 4));
}

/* The number that ends a child's name or path, or -1. */
static int64_t take_sequence(struct bytes *in)
{
    struct bytes name = take_bytes(in);
    int64_t sequence;
    bool ok = name.size >= SEQUENCE_DIGITS &&
              text_to_int(bytes_skip(name, name.size - SEQUENCE_DIGITS), &sequence);
    return ok ? sequence : -1;
}

static void begin_frame(struct load_link *link, enum step step)
{
    struct session *s = link->session;
    s->step = step;
    s->frame_start = link->out.size;
    put_int(&link->out, 0);
}

static void end_frame(struct load_link *link)
{
    size_t start = ((struct session *)link->session)->frame_start;
    memcpy(link->out.data + start, &(uint32_t){htobe32((uint32_t)(link->out.size - start - 4))}, 4);
}

/* Each of our requests starts with a path: the lock's node, then `suffix`. */
static void begin_request(struct load_link *link, enum step step, int op, const char *suffix)
{
    struct session *s = link->session;
    char path[128];
    snprintf(path, sizeof path, "/%s%s", link->first_lane->name.data, suffix);
    begin_frame(link, step);
    put_int(&link->out, ++s->xid);
    put_int(&link->out, op);
    put_bytes(&link->out, bytes_of(path));
}

static void begin_child_request(struct load_link *link, enum step step, int op, int64_t sequence)
{
    char suffix[32];
    snprintf(suffix, sizeof suffix, "/lock-%010" PRId64, sequence);
    begin_request(link, step, op, suffix);
}

static void open_session(struct load_link *link)
{
    const struct session *s = link->session;
    begin_frame(link, CONNECTING);
    put_int(&link->out, 0);  /* Protocol version. */
    put_long(&link->out, 0); /* Last transaction seen. */
    put_int(&link->out, (int32_t)span_to_ms(link->plan->ttl));
    put_long(&link->out, s->id);
    put_bytes(&link->out, (struct bytes){s->password, PASSWORD_SIZE});
    buffer_append(&link->out, &(char){false}, 1); /* A read-only server will not do. */
    end_frame(link);
}

static void create(struct load_link *link, enum step step, const char *suffix, int mode)
{
    begin_request(link, step, OP_CREATE, suffix);
    put_bytes(&link->out, bytes_of(""));
    put_int(&link->out, 1); /* The access list has one entry. */
    put_int(&link->out, ALL_PERMISSIONS);
    put_bytes(&link->out, bytes_of("world"));
    put_bytes(&link->out, bytes_of("anyone"));
    put_int(&link->out, mode);
    end_frame(link);
}

static void acquire(struct load_lane *lane)
{
    create(lane->link, QUEUEING, "/lock-", EPHEMERAL_SEQUENTIAL);
}

static void release(struct load_lane *lane)
{
    const struct session *s = lane->link->session;
    begin_child_request(lane->link, DELETING, OP_DELETE, s->sequence);
    put_int(&lane->link->out, ANY_VERSION);
    end_frame(lane->link);
}

static void list_children(struct load_link *link)
{
    begin_request(link, LISTING, OP_GET_CHILDREN, "");
    buffer_append(&link->out, &(char){false}, 1); /* No watch: it would wake every waiter. */
    end_frame(link);
}

static void on_children(struct load_link *link, struct bytes body)
{
    const struct session *s = link->session;
    int64_t ahead = -1;
    for (int32_t count = take_int(&body); count > 0 && body.size > 0; count--) {
        int64_t sequence = take_sequence(&body);
        if (sequence < s->sequence && sequence > ahead)
            ahead = sequence;
    }
    if (ahead < 0) {
        load_granted(link->first_lane, s->sequence + 1);
        return;
    }
    /* Unlike exists, getData leaves no watch behind if the node has already gone. */
    begin_child_request(link, WATCHING, OP_GET_DATA, ahead);
    buffer_append(&link->out, &(char){true}, 1);
    end_frame(link);
}

static bool on_connected(struct load_link *link, struct bytes body, struct error *err)
{
    struct session *s = link->session;
    take_int(&body); /* Protocol version. */
    int32_t timeout_ms = take_int(&body);
    s->id = (int64_t)take_number(&body, 8);
    struct bytes password = take_bytes(&body);
    if (timeout_ms <= 0 || password.size != PASSWORD_SIZE) {
        *s = (struct session){0};
        return error_set(err, "the session has expired");
    }
    memcpy(s->password, password.data, PASSWORD_SIZE);
    load_ready(link);
    return true;
}

static bool on_reply(struct load_link *link, struct bytes body, struct error *err)
{
    struct session *s = link->session;
    int32_t xid = take_int(&body);
    take_number(&body, 8); /* The transaction's id. */
    int32_t code = take_int(&body);
    bool missing = code == ERROR_NO_NODE;

    if (xid == XID_WATCH_EVENT || (s->step == WATCHING && missing)) {
        list_children(link);
    } else if (s->step == QUEUEING && missing) {
        create(link, MAKING_PARENT, "", PERSISTENT);
    } else if (s->step == MAKING_PARENT && (code == 0 || code == ERROR_NODE_EXISTS)) {
        acquire(link->first_lane);
    } else if (s->step == DELETING && (code == 0 || missing)) {
        load_released(link->first_lane, !missing);
    } else if (code != 0) {
        return error_set(err, "ZooKeeper error %d", code);
    } else if (s->step == QUEUEING) {
        s->sequence = take_sequence(&body);
        list_children(link);
    } else if (s->step == LISTING) {
        on_children(link, body);
    }
    return true;
}

static bool receive(struct load_link *link, struct bytes *in, struct error *err)
{
    const struct session *s = link->session;
    struct bytes rest = *in;
    size_t size = take_number(&rest, 4);
    if (in->size < 4 || rest.size < size)
        return true;
    struct bytes body = take(&rest, size);
    *in = rest;
    return s->step == CONNECTING ? on_connected(link, body, err) : on_reply(link, body, err);
}

const struct load_protocol LOAD_ZOOKEEPER = {
    .name = "zookeeper",
    .fenced = true,
    .session_size = sizeof(struct session),
    .open = open_session,
    .acquire = acquire,
    .release = release,
    .receive = receive,
};
