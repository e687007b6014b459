/* The daemon's settings. Each key is both a flag and a line of the config file. */
#pragma once

#include <limits.h>

#include "cluster/host.h"
#include "time/config.h"
#include "tls/files.h"

struct config {
    struct settings settings;
    char data[PATH_MAX];
    struct address listen;
    struct address http; /* Its port is 0 if there is none. */
    struct tls_files tls;
    struct time_config time;
    const char *guessed; /* Which of the keys that tie it to a cluster was not set, or NULL. */
};

struct config_key {
    const char *name;
    const char *value; /* What to call it in --help. FILE and DIR make it a path. */
    const char *help;
    /* NULL for a file of `tls`, or a key of the time service. */
    bool (*set)(struct config *config, const char *value, struct error *err);
    bool repeats;
};

enum { CONFIG_KEYS_MAX = 64 };

extern const struct config_key CONFIG_KEYS[];
extern const size_t CONFIG_KEY_COUNT;

struct config_flag {
    const struct config_key *key;
    const char *value;
};

/* `path` may be NULL. A key that is among the flags is not taken from the file. */
bool config_load(struct config *config, const char *path, const struct config_flag *flags,
                 size_t flag_count, struct error *err);
void config_free(struct config *config);
