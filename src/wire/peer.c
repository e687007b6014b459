#include "wire/peer.h"

#include <endian.h>

const char *message_kind_name(enum message_kind kind)
{
    static const char *const NAMES[MSG_KINDS] = {
        [MSG_HELLO] = "hello",     [MSG_HEARTBEAT] = "heartbeat",
        [MSG_RAFT] = "raft",       [MSG_PROPOSAL] = "proposal",
        [MSG_DECREE] = "decree",   [MSG_ELECTION] = "election",
        [MSG_OK] = "ok",           [MSG_COORDINATOR] = "coordinator",
        [MSG_REPORT] = "report",   [MSG_PULL] = "pull",
        [MSG_CHUNK] = "chunk",     [MSG_NEXT_CHUNK] = "next-chunk",
        [MSG_RECORDS] = "records", [MSG_ACK] = "ack",
        [MSG_REQUEST] = "request", [MSG_REPLY] = "reply",
        [MSG_TIME] = "time",       [MSG_RA_REQUEST] = "ra-request",
        [MSG_RA_OK] = "ra-ok",     [MSG_WAKE] = "wake",
        [MSG_TOKEN] = "token",     [MSG_VOTE_REQUEST] = "vote-request",
        [MSG_VOTE] = "vote",       [MSG_VOTE_RELEASE] = "vote-release",
        [MSG_STAMP] = "stamp",
    };
    return NAMES[kind];
}

void message_put(struct buffer *out, enum message_kind kind, uint64_t lamport, struct bytes body)
{
    uint32_t size = 0;
    size_t start = out->size;
    buffer_append(out, &size, sizeof size);
    put_number(out, kind);
    put_number(out, lamport);
    buffer_append(out, body.data, body.size);
    size = htole32((uint32_t)(out->size - start - sizeof size));
    memcpy(out->data + start, &size, sizeof size);
}

bool message_take(struct bytes *in, size_t most, struct message *message)
{
    uint32_t size;
    if (in->size < sizeof size)
        return false;
    memcpy(&size, in->data, sizeof size);
    size = le32toh(size);
    if (size > most) {
        *message = (struct message){.body.failed = true};
        return true;
    }
    if (in->size - sizeof size < size)
        return false;

    message->body = (struct reader){.rest = {in->data + sizeof size, size}};
    message->kind = (enum message_kind)take_at_most(&message->body, MSG_KINDS - 1);
    message->lamport = take_at_most(&message->body, INT64_MAX);
    *in = bytes_skip(*in, sizeof size + size);
    return true;
}
