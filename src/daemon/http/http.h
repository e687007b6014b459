/* The status page, /metrics and /healthz. They are served by a thread of their own, so that no
 * handshake, parsing or slow reader takes time from the loop that grants locks. */
#pragma once

#include <uv.h>

#include "daemon/config.h"
#include "daemon/gate.h"

enum { HTTP_DESCRIPTORS = 72 }; /* The most that it has open. */

struct http;

/* Whether the node could serve at `config->http`, if nothing else listens there. */
bool http_check(const struct config *config, struct error *err);

/* Sets `*http` even on failure. End with http_close(), close the loop's handles and run it, and
 * then call http_free(). Those two and http_reload() do nothing with NULL. */
bool http_open(struct http **http, uv_loop_t *loop, struct gate *gate, const struct config *config,
               struct error *err);
/* Call after gate_reload(). */
void http_reload(struct http *h, const struct gate *gate);
void http_close(struct http *h);
void http_free(struct http *h);
