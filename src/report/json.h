/* A node's RESP3 reply as JSON. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"

typedef json_t *json_text_maker(struct bytes text);

/* `make_text` decides how each string is spelled, since RESP's may be any bytes. */
json_t *resp_to_json(struct bytes value, json_text_maker *make_text);

/* Spells it as text_escape() does, so no two strings look alike and none can act on a display. */
json_text_maker escaped_json_text;
