/* Reads a file of `key = value` lines, with # or ; before comments. */
#pragma once

#include <limits.h>

#include "base/error.h"

/* The key comes in lower case, with - for _, and the value without quotes around it. */
typedef bool config_handler(void *context, const char *key, const char *value, struct error *err);

/* Stops at the first error, which names the file and the line. */
bool config_file_read(const char *path, config_handler *handle, void *context, struct error *err);

/* The path that a value in `file` names. A relative one starts from that file's directory, so that
 * it means the same wherever the program is started. */
bool config_file_path(const char *file, const char *value, char path[static PATH_MAX],
                      struct error *err);
