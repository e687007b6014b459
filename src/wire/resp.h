/* RESP2 and RESP3, the Redis protocol: writing values, and reading them back. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"

enum resp_version { RESP2 = 2, RESP3 = 3 };

/* A command is an array of strings. After an array or a map, put its items. */
void resp_put_array(struct buffer *out, size_t count);
void resp_put_map(struct buffer *out, enum resp_version version, size_t pairs);
/* For items that were written first, from offset `start`: puts their header before them. */
void resp_insert_array(struct buffer *out, size_t start, size_t count);
void resp_insert_map(struct buffer *out, size_t start, enum resp_version version);
void resp_put_string(struct buffer *out, struct bytes text);
void resp_put_text(struct buffer *out, const char *text);
void resp_put_number_string(struct buffer *out, int64_t number);
void resp_put_int(struct buffer *out, int64_t number);
void resp_put_nil(struct buffer *out, enum resp_version version);
void resp_put_status(struct buffer *out, const char *word);
/* One pair of a map. */
void resp_put_text_field(struct buffer *out, const char *key, const char *text);
void resp_put_string_field(struct buffer *out, const char *key, struct bytes text);
void resp_put_int_field(struct buffer *out, const char *key, int64_t number);
/* The text starts with a word in capitals. Pass users' text through text_show(). */
void resp_put_error(struct buffer *out, const char *format, ...) PRINTF_LIKE(2, 3);

enum resp_kind { RESP_STRING, RESP_STATUS, RESP_ERROR, RESP_INT, RESP_NIL, RESP_ARRAY };

struct resp_item {
    enum resp_kind kind;
    int64_t number;    /* The integer, or how many items follow. A map is an array of 2n. */
    struct bytes text; /* Points into the input. */
};

enum resp_result { RESP_OK, RESP_INCOMPLETE, RESP_MALFORMED };

/* Takes one item off the front of `in`; of an array, only its header. Allocates nothing, and
 * leaves `in` alone unless it succeeds. */
enum resp_result resp_take(struct bytes *in, struct resp_item *item);
/* The same for one whole value, with all that it contains. */
enum resp_result resp_take_value(struct bytes *in, struct bytes *value);
/* Skips `wanted` whole values. If the input ends first, call it again once more has come. */
enum resp_result resp_skip(struct bytes *in, int64_t *wanted);
/* Finds the value of `key` in a whole map. */
bool resp_find(struct bytes map, const char *key, struct bytes *value);

/* Fills `digits` from its end. This is on the path of every reply, where snprintf is too slow. */
enum { RESP_DIGITS_MAX = sizeof "-9223372036854775808" - 1 };
struct bytes resp_decimal(char digits[static RESP_DIGITS_MAX], int64_t number);
