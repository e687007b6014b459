/* Which user has a TCP socket of this machine, as the kernel's sock_diag interface tells it. */
#pragma once

#include <sys/types.h>

#include "os/socket_address.h"

/* The descriptor to ask through, or -1 with errno set. */
int socket_owner_open(void);

/* The owner of the socket at `at` that is connected to `to`; or if `to` is NULL, that listens. */
bool socket_owner_find(int asker, const union socket_address *at, const union socket_address *to,
                       uid_t *owner, struct error *err);
