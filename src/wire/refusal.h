/* How a node turns a connection away: one RESP error, which clients, peers and the first read of a
 * TLS handshake can all tell from anything else that might come. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define REFUSAL_MARK "-NOAUTH "

/* Whether `data` begins with a refusal. If so, `why` is its text, made safe to print. */
bool refusal_read(struct bytes data, struct error *why);
