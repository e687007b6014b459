/* A file of shared secrets: one on each line, oldest first. It has two while one replaces another.
 */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/error.h"

enum { SECRET_BYTES = 32, KEY_ID_DIGITS = 16, SHARED_KEYS_MAX = 8 };

struct shared_key {
    uint8_t secret[SECRET_BYTES];
    char id[KEY_ID_DIGITS + 1]; /* Names the key in handshakes and logs. It is no secret. */
};

struct shared_keys {
    struct shared_key all[SHARED_KEYS_MAX];
    size_t count;
};

void shared_key_generate(struct shared_key *key);
/* Reads what shared_key_put() wrote, or bare hexadecimal digits. Blanks around it are ignored. */
bool shared_key_parse(struct bytes line, struct shared_key *key);
void shared_key_put(struct buffer *out, const struct shared_key *key);

/* Errors name the file and the line, and never quote it. */
bool shared_keys_read(const char *path, struct shared_keys *keys, struct error *err);
const struct shared_key *shared_keys_find(const struct shared_keys *keys, const char *id);
