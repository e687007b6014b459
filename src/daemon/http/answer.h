/* What each path answers. All of it runs on the HTTP thread. */
#pragma once

#include <jansson.h>

#include "daemon/http/bridge.h"
#include "daemon/http/mhd.h"

struct answer {
    struct bridge *bridge;
    struct MHD_Connection *connection;
    time_t certificate_expiry; /* 0 without one. */

    unsigned status;
    struct buffer body;
};

/* Fills in the body, and sets a status if it is not 200. Returns false if the node is stopping. */
typedef bool answerer(struct answer *answer);

answerer answer_page, answer_style, answer_script, answer_charts, answer_icon;
answerer answer_health, answer_metrics, answer_status, answer_locks, answer_waits;

/* The reply to STATUS, with the time sources and the latest views. `also` may be NULL, and is run
 * at the same moment. Returns NULL if the node is stopping. */
json_t *answer_take_status(struct answer *answer, errand *also, void *context);
