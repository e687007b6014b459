/* Reads a file of `key = value` lines, with # or ; before comments. */
#pragma once

#include "base/error.h"

/* The key comes in lower case, with - for _. */
typedef bool config_handler(void *context, const char *key, const char *value, struct error *err);

/* Stops at the first error, which names the file and the line. */
bool config_file_read(const char *path, config_handler *handle, void *context, struct error *err);
