/* A client's key or certificate. It is read again when its files change, so that a client that runs
 * for months follows a rotation. */
#pragma once

#include "tls/credentials.h"

struct keyring {
    struct tls_files files;
    struct tls_credentials *credentials; /* NULL if there are no files. */
    uint64_t stamp;
};

/* Fails only if the files have never been usable. */
bool keyring_refresh(struct keyring *k, struct error *err);
void keyring_free(struct keyring *k);
