#include "daemon/refusals.h"

#include <netdb.h>
#include <xxhash.h>

enum { PERIOD_MS = 60000 };

void refusals_note(struct refusals *r, struct host *host, const char *verb,
                   const union socket_address *other, const char *why)
{
    char name[NI_MAXHOST] = "?";
    getnameinfo(&other->any, sizeof *other, name, sizeof name, NULL, 0, NI_NUMERICHOST);
    uint64_t hash = XXH64(why, strlen(why), XXH64(name, strlen(name), 0));
    bool hidden = r->shown_count == REFUSALS_SHOWN;
    for (size_t i = 0; i < r->shown_count; i++)
        hidden |= r->shown[i] == hash;
    if (hidden) {
        r->hidden_count++;
        return;
    }
    if (r->shown_count == 0)
        r->until = host_after(host, span_ms(PERIOD_MS));
    r->shown[r->shown_count++] = hash;
    host_log(host, "%s a connection with %s: %s", verb, name, why);
}

void refusals_turn(struct refusals *r, struct host *host)
{
    if (r->shown_count == 0 || !host_reached(host, r->until))
        return;
    if (r->hidden_count > 0)
        host_log(host, "turned away %zu more connections in the last minute", r->hidden_count);
    r->shown_count = r->hidden_count = 0;
}
