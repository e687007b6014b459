/* Reading the maps that nodes answer with. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "client/settings.h"

/* A field of a map in a reply. One that is missing, or of another type, is empty or 0. */
struct bytes report_text(struct bytes map, const char *key);
int64_t report_number(struct bytes map, const char *key);
/* The items of a list, one value after another. */
struct bytes report_items(struct bytes map, const char *key);

bool report_is_active(struct bytes status);

/* The STATUS of each server that answered. The first has the newest view. */
struct survey {
    struct bytes reports[SERVERS_MAX];
    size_t count;
};

/* Whether every node is an active member. All must say so, since one may not yet have noticed that
 * another has gone. */
bool survey_is_safe(const struct survey *survey);
