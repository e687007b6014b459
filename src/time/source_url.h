/* A time source as people write it: KIND://HOST[:PORT][?OPTION=VALUE&...], or nmea:DEVICE. */
#pragma once

#include "time/config.h"

/* `pool` is how many of the host's addresses to use, or 0. On failure there is nothing to free. */
bool source_url_parse(const char *url, struct time_source *out, unsigned *pool, struct error *err);
void source_url_free(struct time_source *s);
