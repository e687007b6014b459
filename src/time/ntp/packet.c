#include "time/ntp/packet.h"

#include <math.h>

#define SECONDS_1900_TO_1970 UINT32_C(2208988800)

/* Delays are 16.16 seconds. They are bounds, so both directions round up. */
static struct span read_delay(const char *at)
{
    return (struct span){(int64_t)(ntp_get(at, 4) * NS_PER_S + 65535) >> 16};
}

static void write_delay(char *at, struct span d)
{
    bool fits = d.ns < 65535 * NS_PER_S;
    ntp_put(at, 4, fits ? (uint64_t)((d.ns * 65536 + NS_PER_S - 1) / NS_PER_S) : UINT32_MAX);
}

bool ntp_header_read(struct bytes packet, struct ntp_header *h)
{
    if (packet.size < NTP_HEADER_SIZE || packet.size > NTP_PACKET_MAX || packet.size % 4 != 0)
        return false;
    const char *p = packet.data;
    *h = (struct ntp_header){
        .leap = (uint8_t)p[0] >> 6,
        .version = (uint8_t)p[0] >> 3 & 7,
        .mode = p[0] & 7,
        .stratum = (uint8_t)p[1],
        .poll = (int8_t)p[2],
        .precision = (int8_t)p[3],
        .root_delay = read_delay(p + 4),
        .root_dispersion = read_delay(p + 8),
        .reference_id = (uint32_t)ntp_get(p + 12, 4),
        .reference = ntp_get(p + 16, 8),
        .origin = ntp_get(p + 24, 8),
        .received = ntp_get(p + 32, 8),
        .sent = ntp_get(p + 40, 8),
    };
    return h->version >= 1 && h->version <= NTP_VERSION;
}

void ntp_header_write(struct ntp_packet *out, const struct ntp_header *h)
{
    char *p = out->data;
    p[0] = (char)(h->leap << 6 | h->version << 3 | h->mode);
    p[1] = (char)h->stratum;
    p[2] = (char)h->poll;
    p[3] = (char)h->precision;
    write_delay(p + 4, h->root_delay);
    write_delay(p + 8, h->root_dispersion);
    ntp_put(p + 12, 4, h->reference_id);
    ntp_put(p + 16, 8, h->reference);
    ntp_put(p + 24, 8, h->origin);
    ntp_put(p + 32, 8, h->received);
    ntp_put(p + 40, 8, h->sent);
    out->size = NTP_HEADER_SIZE;
}

bool ntp_field_take(struct bytes *in, uint16_t *type, struct bytes *body)
{
    if (in->size < NTP_FIELD_HEADER_SIZE)
        return false;
    size_t size = ntp_get(in->data + 2, 2);
    if (size < NTP_FIELD_HEADER_SIZE || size > in->size || size % 4 != 0)
        return false;
    *type = (uint16_t)ntp_get(in->data, 2);
    *body = (struct bytes){in->data + NTP_FIELD_HEADER_SIZE, size - NTP_FIELD_HEADER_SIZE};
    *in = bytes_skip(*in, size);
    return true;
}

char *ntp_field_add(struct ntp_packet *out, uint16_t type, size_t size)
{
    size_t total = NTP_FIELD_HEADER_SIZE + ntp_padded(size);
    BATON_ASSERT(total <= sizeof out->data - out->size);
    char *field = memset(out->data + out->size, 0, total);
    ntp_put(field, 2, type);
    ntp_put(field + 2, 2, total);
    out->size += total;
    return field + NTP_FIELD_HEADER_SIZE;
}

uint64_t ntp_from_utc(struct utc_time t)
{
    int64_t seconds = t.ns / NS_PER_S - (t.ns % NS_PER_S < 0);
    uint64_t fraction = (((uint64_t)(t.ns - seconds * NS_PER_S) << 32) + NS_PER_S - 1) / NS_PER_S;
    return (uint64_t)(seconds + SECONDS_1900_TO_1970) << 32 | fraction;
}

struct utc_time ntp_to_utc(uint64_t stamp)
{
    uint32_t seconds = (uint32_t)(stamp >> 32) - SECONDS_1900_TO_1970;
    return (struct utc_time){seconds * NS_PER_S + (int64_t)((stamp & UINT32_MAX) * NS_PER_S >> 32)};
}

int8_t ntp_poll_from_span(struct span d)
{
    return (int8_t)lround(log2((double)d.ns * 1e-9));
}

struct span ntp_power_to_span(int8_t power)
{
    return (struct span){(int64_t)ceil(ldexp(1e9, power < 17 ? power : 17))};
}
