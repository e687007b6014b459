/* Where the keys and certificates of a node or a client are. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "base/error.h"

enum tls_file { TLS_KEY, TLS_CLIENT_KEY, TLS_CERT, TLS_CERT_KEY, TLS_CA, TLS_FILE_KINDS };

struct tls_files {
    char paths[TLS_FILE_KINDS][PATH_MAX]; /* Empty where there is none. */
};

/* The name of its setting, such as "tls-ca". */
const char *tls_file_name(enum tls_file kind);
bool tls_files_set(struct tls_files *files, enum tls_file kind, const char *path,
                   struct error *err);

static inline bool tls_files_has(const struct tls_files *files, enum tls_file kind)
{
    return files->paths[kind][0] != '\0';
}

bool tls_files_any(const struct tls_files *files);
/* A number that changes when one of the files does. */
uint64_t tls_files_stamp(const struct tls_files *files);
