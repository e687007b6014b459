/* NTP packets (RFC 5905), and their extension fields (RFC 7822). */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/units.h"

enum {
    NTP_VERSION = 4,
    NTP_HEADER_SIZE = 48,
    NTP_PACKET_MAX = 1232, /* Never fragmented, even over IPv6. */
    NTP_FIELD_HEADER_SIZE = 4,
    NTP_STRATUM_MAX = 15,
};

enum ntp_mode { NTP_ACTIVE = 1, NTP_PASSIVE, NTP_CLIENT, NTP_SERVER, NTP_BROADCAST };
enum ntp_leap { NTP_LEAP_NONE, NTP_LEAP_INSERT, NTP_LEAP_DELETE, NTP_UNSYNCHRONISED };

/* A reference id or a kiss code, from its four letters. */
#define NTP_CODE(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))
#define NTP_KISS_RATE NTP_CODE('R', 'A', 'T', 'E')
#define NTP_KISS_DENY NTP_CODE('D', 'E', 'N', 'Y')
#define NTP_KISS_RESTRICTED NTP_CODE('R', 'S', 'T', 'R')
#define NTP_KISS_NTS NTP_CODE('N', 'T', 'S', 'N')

struct ntp_header {
    uint8_t leap, version, mode, stratum;
    int8_t poll, precision; /* Powers of two, in seconds. */
    struct span root_delay, root_dispersion;
    uint32_t reference_id;
    uint64_t reference, origin, received, sent; /* As on the wire: 32.32 seconds since 1900. */
};

struct ntp_packet {
    size_t size;
    char data[NTP_PACKET_MAX];
};

static inline struct bytes ntp_packet_bytes(const struct ntp_packet *p)
{
    return (struct bytes){p->data, p->size};
}

/* Fails if the size or the version is none that we take. */
bool ntp_header_read(struct bytes packet, struct ntp_header *h);
/* Starts `out` afresh. */
void ntp_header_write(struct ntp_packet *out, const struct ntp_header *h);

/* Takes one extension field off the front of `in`. */
bool ntp_field_take(struct bytes *in, uint16_t *type, struct bytes *body);
/* Appends a field, and returns its body, zeroed and padded. It must fit. */
char *ntp_field_add(struct ntp_packet *out, uint16_t type, size_t size);

uint64_t ntp_from_utc(struct utc_time t);
/* The seconds wrap every 136 years, first in 2036. This gives a time from 1970 to 2106, whatever
 * the local clock says. */
struct utc_time ntp_to_utc(uint64_t stamp);

int8_t ntp_poll_from_span(struct span d);
struct span ntp_power_to_span(int8_t power);

static inline size_t ntp_padded(size_t size)
{
    return (size + 3) & ~(size_t)3;
}

/* Big-endian numbers of `size` bytes. */
static inline uint64_t ntp_get(const char *at, size_t size)
{
    uint64_t value = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (uint8_t)at[i];
    return value;
}

static inline void ntp_put(char *at, size_t size, uint64_t value)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < size; i++)
        at[i] = (char)(value >> 8 * (size - 1 - i));
}
