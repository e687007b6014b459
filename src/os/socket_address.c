#include "os/socket_address.h"

#include <netdb.h>
#include <stddef.h>

struct in6_addr socket_address_as_v6(const union socket_address *a)
{
    if (a->any.sa_family == AF_INET6)
        return a->v6.sin6_addr;
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    mapped.s6_addr32[3] = a->v4.sin_addr.s_addr;
    return mapped;
}

bool socket_address_equal(const union socket_address *a, const union socket_address *b)
{
    struct in6_addr first = socket_address_as_v6(a), second = socket_address_as_v6(b);
    return a->v4.sin_port == b->v4.sin_port && IN6_ARE_ADDR_EQUAL(&first, &second);
}

bool socket_address_is_loopback(const union socket_address *a)
{
    struct in6_addr host = socket_address_as_v6(a);
    return IN6_IS_ADDR_V4MAPPED(&host) ? host.s6_addr[12] == IN_LOOPBACKNET
                                       : IN6_IS_ADDR_LOOPBACK(&host);
}

bool socket_address_is_wildcard(const union socket_address *a)
{
    struct in6_addr host = socket_address_as_v6(a);
    return IN6_IS_ADDR_V4MAPPED(&host) ? host.s6_addr32[3] == 0 : IN6_IS_ADDR_UNSPECIFIED(&host);
}

bool socket_address_is_multicast(const union socket_address *a)
{
    return a->any.sa_family == AF_INET ? IN_MULTICAST(ntohl(a->v4.sin_addr.s_addr))
                                       : IN6_IS_ADDR_MULTICAST(&a->v6.sin6_addr);
}

struct address socket_address_named(const union socket_address *a)
{
    struct address name = {.port = ntohs(a->v4.sin_port)};
    getnameinfo(&a->any, socket_address_size(a), name.host, sizeof name.host, NULL, 0,
                NI_NUMERICHOST);
    return name;
}
