/* Holders and waiters in words, safe to print. */
#pragma once

#include "client/holders.h"

/* "backup.sh (pid 4242 on web1, token 17, for 3.5s)", with whichever of those are known. */
struct description {
    char text[512];
};
struct description claimant_describe(const struct claimant *c);
