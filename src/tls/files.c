#include "tls/files.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/units.h"

const char *tls_file_name(enum tls_file kind)
{
    static const char *const NAMES[] = {"key", "client-key", "tls-cert", "tls-key", "tls-ca"};
    return NAMES[kind];
}

bool tls_files_set(struct tls_files *files, enum tls_file kind, const char *path, struct error *err)
{
    int length = snprintf(files->paths[kind], PATH_MAX, "%s", path);
    return (length > 0 && length < PATH_MAX) || error_set(err, "the path is empty or too long");
}

bool tls_files_any(const struct tls_files *files)
{
    for (enum tls_file kind = 0; kind < TLS_FILE_KINDS; kind++)
        if (tls_files_has(files, kind))
            return true;
    return false;
}

uint64_t tls_files_stamp(const struct tls_files *files)
{
    uint64_t stamp = 0;
    for (enum tls_file kind = 0; kind < TLS_FILE_KINDS; kind++) {
        struct stat s;
        /* A pipe can be read only once. */
        if (tls_files_has(files, kind) && stat(files->paths[kind], &s) == 0 && S_ISREG(s.st_mode))
            stamp = stamp * 31 + s.st_ino + (uint64_t)s.st_size +
                    (uint64_t)s.st_ctim.tv_sec * NS_PER_S + (uint64_t)s.st_ctim.tv_nsec;
    }
    return stamp;
}
