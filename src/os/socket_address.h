/* An IPv4 or IPv6 address with its port. */
#pragma once

#include <netinet/in.h>

#include "base/address.h"

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static inline socklen_t socket_address_size(const union socket_address *a)
{
    return a->any.sa_family == AF_INET ? sizeof a->v4 : sizeof a->v6;
}

/* An IPv4 address as a socket on [::] sees it. The functions below take the two for the same. */
struct in6_addr socket_address_as_v6(const union socket_address *a);
bool socket_address_equal(const union socket_address *a, const union socket_address *b);
bool socket_address_is_loopback(const union socket_address *a);
bool socket_address_is_wildcard(const union socket_address *a);
bool socket_address_is_multicast(const union socket_address *a);
struct address socket_address_named(const union socket_address *a);
