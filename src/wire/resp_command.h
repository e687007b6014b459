/* Reads clients' commands: arrays of strings, or inline words. Allocates nothing. */
#pragma once

#include "base/bytes.h"
#include "wire/resp.h"

enum { COMMAND_WORDS_MAX = 32, COMMAND_BYTES_MAX = 16 * 1024 };

struct command {
    size_t count; /* 0 for an empty line. */
    struct bytes words[COMMAND_WORDS_MAX];
    const char *fault; /* After RESP_MALFORMED, what is wrong. */
    char unquoted[COMMAND_BYTES_MAX];
};

/* Takes one command off the front of `in`, which it leaves alone unless it succeeds. The words
 * point into `in` or into `command`. Never looks at more than COMMAND_BYTES_MAX bytes. */
enum resp_result resp_take_command(struct bytes *in, struct command *command);
