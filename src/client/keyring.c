#include "client/keyring.h"

bool keyring_refresh(struct keyring *k, struct error *err)
{
    if (!tls_files_any(&k->files))
        return true;
    uint64_t stamp = tls_files_stamp(&k->files);
    if (k->credentials && stamp == k->stamp)
        return true;
    k->stamp = stamp;
    struct tls_credentials *fresh = tls_credentials_of_client(&k->files, err);
    if (fresh) {
        tls_credentials_release(k->credentials);
        k->credentials = fresh;
    }
    return k->credentials != NULL;
}

void keyring_free(struct keyring *k)
{
    tls_credentials_release(k->credentials);
    k->credentials = NULL;
}
