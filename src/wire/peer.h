/* The framing of messages between nodes: a 4-byte size, the kind, Lamport time, and a body. */
#pragma once

#include "base/codec.h"

enum {
    PEER_PROTOCOL = 1,
    PEER_PROTOCOL_OLDEST = 1, /* That this release still speaks. */
    PEER_MARK = 0xb7,         /* The first byte from a node that dials. No client starts with it. */
    PEER_HELLO_MAX = 4096,
    PEER_MESSAGE_MAX = 256 << 20,
};

/* New kinds go at the end: the numbers are on the wire. */
enum message_kind {
    MSG_HELLO,
    MSG_HEARTBEAT,
    MSG_RAFT,
    MSG_PROPOSAL,
    MSG_DECREE,
    MSG_ELECTION,
    MSG_OK,
    MSG_COORDINATOR,
    MSG_REPORT,
    MSG_PULL,
    MSG_CHUNK,
    MSG_NEXT_CHUNK,
    MSG_RECORDS,
    MSG_ACK,
    MSG_REQUEST,
    MSG_REPLY,
    MSG_TIME,
    MSG_RA_REQUEST,
    MSG_RA_OK,
    MSG_WAKE,
    MSG_TOKEN,
    MSG_VOTE_REQUEST,
    MSG_VOTE,
    MSG_VOTE_RELEASE,
    MSG_STAMP, /* While a trace is recorded: the logical times of the message that follows. */
    MSG_KINDS
};

struct message {
    enum message_kind kind;
    uint64_t lamport;
    struct reader body; /* A handler fails it to say that the message is malformed. */
};

const char *message_kind_name(enum message_kind kind);

void message_put(struct buffer *out, enum message_kind kind, uint64_t lamport, struct bytes body);

/* Takes one message off the front of `in`. Returns false if it has not all arrived. One that is
 * malformed, or larger than `most`, is returned at once with a failed body. */
bool message_take(struct bytes *in, size_t most, struct message *message);
