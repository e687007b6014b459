/* How a call of the library fails: with a status, and a message for its thread. */
#pragma once

#include "baton.h"
#include "client/client.h"

enum baton_status failure(enum baton_status status, const char *format, ...) PRINTF_LIKE(2, 3);
enum baton_status failure_null(const char *argument);
/* The status for `result`, with the client's message unless all is well. */
enum baton_status failure_of_client(const struct client *c, enum client_result result);

/* Runs `work`. A failed assertion or allocation inside it, which would end the baton program, must
 * not end a program that we are only part of: it ends `work` there and then, with BATON_FAILED.
 * So `work` must hold no mutex of its own, and what it was changing is good only for freeing. */
enum baton_status failure_contain(enum baton_status (*work)(void *), void *argument);
