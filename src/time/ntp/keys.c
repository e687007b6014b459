#include "time/ntp/keys.h"

#include <inttypes.h>
#include <nettle/base16.h>
#include <nettle/cmac.h>
#include <nettle/memops.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

enum { TAG_SIZE = NTP_MAC_SIZE - 4, KEYS_MAX = 4096 };

#define BLANKS " \t\r\n"

static struct bytes take_word(const char **text)
{
    *text += strspn(*text, BLANKS);
    struct bytes word = {*text, strcspn(*text, BLANKS)};
    *text += word.size;
    return word;
}

static bool take_prefix(struct bytes *word, const char *prefix)
{
    size_t size = strlen(prefix);
    if (word->size < size || !bytes_is_word((struct bytes){word->data, size}, prefix))
        return false;
    *word = bytes_skip(*word, size);
    return true;
}

static bool read_secret(struct ntp_key *key, struct bytes text, struct error *err)
{
    if (take_prefix(&text, "HEX:")) {
        struct base16_decode_ctx hex;
        size_t size;
        base16_decode_init(&hex);
        return (text.size == 2 * key->size &&
                base16_decode_update(&hex, &size, key->secret, text.size, text.data) &&
                size == key->size) ||
               error_set(err, "key %" PRIu32 " needs %zu hex digits", key->id, 2 * key->size);
    }
    take_prefix(&text, "ASCII:");
    if (text.size != key->size)
        return error_set(err, "key %" PRIu32 " needs %zu characters, or HEX: and %zu digits",
                         key->id, key->size, 2 * key->size);
    memcpy(key->secret, text.data, text.size);
    return true;
}

static const struct ntp_key *find_any(const struct ntp_keys *k, uint32_t id)
{
    for (size_t i = 0; i < k->count; i++)
        if (k->keys[i].id == id)
            return &k->keys[i];
    return NULL;
}

bool ntp_keys_add_line(struct ntp_keys *k, const char *line, struct error *err)
{
    struct bytes id = take_word(&line), type = take_word(&line), secret = take_word(&line);
    struct bytes rest = take_word(&line);
    if (id.size == 0 || strchr("#!;%", id.data[0]))
        return true;
    int64_t number;
    if (!text_to_int(id, &number) || number < 1 || number > UINT32_MAX || type.size == 0 ||
        (rest.size > 0 && rest.data[0] != '#'))
        return error_set(err, "this is not a key; write 1 AES128 HEX: and 32 hex digits");
    struct ntp_key key = {.id = (uint32_t)number};
    key.size = bytes_is_word(type, "AES128") ? 16 : bytes_is_word(type, "AES256") ? 32 : 0;
    if (find_any(k, key.id))
        return error_set(err, "key %" PRIu32 " is listed twice", key.id);
    if (k->count == KEYS_MAX)
        return error_set(err, "there can be at most %d keys", KEYS_MAX);
    if (key.size > 0 && !read_secret(&key, secret, err))
        return false;
    k->keys = mem_grow(k->keys, k->count, &k->capacity, sizeof key);
    k->keys[k->count++] = key;
    return true;
}

void ntp_keys_free(struct ntp_keys *k)
{
    if (k->keys)
        explicit_bzero(k->keys, k->count * sizeof *k->keys);
    free(k->keys);
    *k = (struct ntp_keys){0};
}

const struct ntp_key *ntp_keys_find(const struct ntp_keys *k, uint32_t id)
{
    const struct ntp_key *key = find_any(k, id);
    return key && key->size > 0 ? key : NULL;
}

bool ntp_keys_require(const struct ntp_keys *k, uint32_t id, struct error *err)
{
    if (!find_any(k, id))
        return error_set(err, "there is no key %" PRIu32, id);
    return ntp_keys_find(k, id) ||
           error_set(err, "key %" PRIu32 " is not AES128 or AES256, the only safe types", id);
}

static void compute_tag(const struct ntp_key *key, struct bytes message, uint8_t *tag)
{
    if (key->size == 16) {
        struct cmac_aes128_ctx cmac;
        cmac_aes128_set_key(&cmac, key->secret);
        cmac_aes128_update(&cmac, message.size, (const uint8_t *)message.data);
        cmac_aes128_digest(&cmac, TAG_SIZE, tag);
    } else {
        struct cmac_aes256_ctx cmac;
        cmac_aes256_set_key(&cmac, key->secret);
        cmac_aes256_update(&cmac, message.size, (const uint8_t *)message.data);
        cmac_aes256_digest(&cmac, TAG_SIZE, tag);
    }
}

void ntp_sign(struct ntp_packet *p, const struct ntp_key *key)
{
    BATON_ASSERT(p->size + NTP_MAC_SIZE <= sizeof p->data);
    ntp_put(p->data + p->size, 4, key->id);
    compute_tag(key, ntp_packet_bytes(p), (uint8_t *)p->data + p->size + 4);
    p->size += NTP_MAC_SIZE;
}

const struct ntp_key *ntp_verify(const struct ntp_keys *k, struct bytes packet)
{
    if (packet.size < NTP_HEADER_SIZE + NTP_MAC_SIZE)
        return NULL;
    struct bytes message = {packet.data, packet.size - NTP_MAC_SIZE};
    const char *mac = packet.data + message.size;
    const struct ntp_key *key = ntp_keys_find(k, (uint32_t)ntp_get(mac, 4));
    if (!key)
        return NULL;
    uint8_t tag[TAG_SIZE];
    compute_tag(key, message, tag);
    return memeql_sec(tag, mac + 4, TAG_SIZE) ? key : NULL;
}
