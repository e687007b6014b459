#include "tls/keys.h"

#include <nettle/base16.h>
#include <nettle/hmac.h>
#include <strings.h>

#include "base/text.h"
#include "os/clock.h"
#include "os/lines.h"

#define KEY_PREFIX "baton1-"
#define ID_LABEL "baton key id"

static void derive_id(struct shared_key *key)
{
    struct hmac_sha256_ctx hmac;
    uint8_t digest[KEY_ID_DIGITS / 2];
    hmac_sha256_set_key(&hmac, SECRET_BYTES, key->secret);
    hmac_sha256_update(&hmac, strlen(ID_LABEL), (const uint8_t *)ID_LABEL);
    hmac_sha256_digest(&hmac, sizeof digest, digest);
    explicit_bzero(&hmac, sizeof hmac);
    base16_encode_update(key->id, sizeof digest, digest);
    key->id[KEY_ID_DIGITS] = '\0';
}

void shared_key_generate(struct shared_key *key)
{
    os_random(key->secret, SECRET_BYTES);
    derive_id(key);
}

bool shared_key_parse(struct bytes line, struct shared_key *key)
{
    size_t prefix = strlen(KEY_PREFIX), size;
    struct base16_decode_ctx decoder;
    line = text_trim(line);
    if (line.size > prefix && strncasecmp(line.data, KEY_PREFIX, prefix) == 0)
        line = bytes_skip(line, prefix);
    base16_decode_init(&decoder);
    if (line.size != 2 * SECRET_BYTES ||
        !base16_decode_update(&decoder, &size, key->secret, line.size, line.data) ||
        size != SECRET_BYTES)
        return false;
    derive_id(key);
    return true;
}

void shared_key_put(struct buffer *out, const struct shared_key *key)
{
    buffer_printf(out, KEY_PREFIX);
    base16_encode_update(buffer_reserve(out, 2 * SECRET_BYTES), SECRET_BYTES, key->secret);
    out->size += 2 * SECRET_BYTES;
    buffer_append(out, "\n", 1);
}

static bool add_line(struct shared_keys *keys, struct bytes line, struct error *err)
{
    line = text_trim(line);
    if (line.size == 0 || line.data[0] == '#')
        return true;
    if (keys->count == SHARED_KEYS_MAX)
        return error_set(err, "more than %d keys; drop the old ones with 'baton keygen --retire'",
                         SHARED_KEYS_MAX);
    if (shared_key_parse(line, &keys->all[keys->count++]))
        return true;
    if (memmem(line.data, line.size, "-----BEGIN", strlen("-----BEGIN")))
        return error_set(err, "this is a PEM file, not a shared key; give it as tls-cert, tls-key "
                              "or tls-ca");
    return error_set(err, "this line is not a key; make one with 'baton keygen FILE'");
}

bool shared_keys_read(const char *path, struct shared_keys *keys, struct error *err)
{
    struct lines *lines = lines_open(path, err);
    if (!lines)
        return false;
    struct bytes line;
    enum read_result result;
    keys->count = 0;
    while ((result = lines_next(lines, &line, err)) == READ_OK && add_line(keys, line, err))
        continue;
    if (result == READ_OK)
        error_wrap(err, "%s:%ld", lines_name(lines), lines_number(lines));
    else if (result == READ_END && keys->count == 0)
        error_set(err, "%s has no key; make one with 'baton keygen FILE'", lines_name(lines));
    lines_close(lines);
    return result == READ_END && keys->count > 0;
}

const struct shared_key *shared_keys_find(const struct shared_keys *keys, const char *id)
{
    for (size_t i = 0; i < keys->count; i++)
        if (strcmp(keys->all[i].id, id) == 0)
            return &keys->all[i];
    return NULL;
}
