/* Where a client gets the time: from the page of a node on this machine, or by asking a node. */
#pragma once

#include "client/client.h"
#include "wire/time_clock.h"

#define NOW_NOT_SYNCHRONISED "not synchronised; 'baton time sources' says why"

enum { NOW_ANSWER_MS = 2000 };

/* `page` and `servers` are what the user gave, or NULL. The first returns the page that must be
 * used, if any. The second says whether the usual page of this machine belongs to our cluster. */
const char *now_named_page(const char *page, const char *servers);
bool now_has_usual_page(const struct client_settings *settings, const char *servers);

/* Sends NOW. The reading is widened by the round trip, so as to hold at the return. */
enum client_result now_ask(struct client *c, struct time_reading *reading,
                           enum time_reference *reference);
