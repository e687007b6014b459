/* Shared keys, and the AES-CMAC that ends a packet signed with one (RFC 8573). */
#pragma once

#include "base/error.h"
#include "time/ntp/packet.h"

enum { NTP_MAC_SIZE = 4 + 16 }; /* The key's id, and the tag. */

struct ntp_key {
    uint32_t id;
    size_t size; /* 16 or 32. 0 for a key of a type that we do not take, such as MD5. */
    uint8_t secret[32];
};

/* All zeroes is empty. */
struct ntp_keys {
    struct ntp_key *keys;
    size_t count, capacity;
};

/* Reads one line of a key file in chrony's format: ID [TYPE] HEX:DIGITS|ASCII:TEXT|TEXT. An error
 * never quotes the line. */
bool ntp_keys_add_line(struct ntp_keys *k, const char *line, struct error *err);
void ntp_keys_free(struct ntp_keys *k);

/* NULL unless there is a usable key with this id. */
const struct ntp_key *ntp_keys_find(const struct ntp_keys *k, uint32_t id);
bool ntp_keys_require(const struct ntp_keys *k, uint32_t id, struct error *err);

void ntp_sign(struct ntp_packet *p, const struct ntp_key *key);
/* The key with which the packet is rightly signed, or NULL. */
const struct ntp_key *ntp_verify(const struct ntp_keys *k, struct bytes packet);
