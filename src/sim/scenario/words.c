#include "sim/scenario/words.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

/* The size of the space that `text` starts with, or 0. A comma counts as one, since people put them
 * in lists, and so does the no-break space of text that was copied from a web page. */
static size_t gap_size(struct bytes text)
{
    if (text.size >= 2 && memcmp(text.data, "\xc2\xa0", 2) == 0)
        return 2;
    return text.size > 0 && (isblank((unsigned char)text.data[0]) || text.data[0] == ',');
}

struct bytes words_peek(const struct words *w)
{
    struct bytes rest = w->rest;
    while (gap_size(rest) > 0)
        rest = bytes_skip(rest, gap_size(rest));
    struct bytes word = {rest.data, 0};
    while (word.size < rest.size && !gap_size(bytes_skip(rest, word.size)) && rest.data[0] != '#')
        word.size++;
    return word;
}

struct bytes words_take(struct words *w)
{
    struct bytes word = words_peek(w);
    w->rest = bytes_skip(w->rest, (size_t)(word.data - w->rest.data) + word.size);
    return word;
}

static bool same_word(struct bytes a, struct bytes b)
{
    return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

bool words_accept(struct words *w, const char *keywords)
{
    struct words ahead = *w, wanted = {.rest = bytes_of(keywords)};
    while (words_peek(&wanted).size > 0)
        if (!same_word(words_take(&ahead), words_take(&wanted)))
            return false;
    *w = ahead;
    return true;
}

bool words_expected(struct words *w, const char *what)
{
    struct bytes word = words_peek(w);
    if (word.size == 0)
        return error_set(w->err, "expected %s, but the line ends", what);
    return error_set(w->err, "expected %s, not '%s'", what, text_show(word).text);
}

bool words_settle(struct words *w, bool good, const char *what)
{
    if (good)
        words_take(w);
    else
        words_expected(w, what);
    return good;
}

bool words_end(struct words *w)
{
    return words_settle(w, words_peek(w).size == 0, "the end of the line");
}

bool words_int(struct words *w, const char *what, int64_t least, int64_t most, int64_t *number)
{
    struct error wanted;
    error_set(&wanted, "%s from %" PRId64 " to %" PRId64, what, least, most);
    return words_settle(
        w, text_to_int(words_peek(w), number) && *number >= least && *number <= most, wanted.text);
}

bool words_span(struct words *w, const char *what, struct span least, struct span most,
                struct span *span)
{
    struct error wanted;
    bool read = text_parse_span(text_show(words_peek(w)).text, span, &wanted);
    error_set(&wanted, "%s from %s to %s", what, text_show_span(least).text,
              text_show_span(most).text);
    return words_settle(w, read && span->ns >= least.ns && span->ns <= most.ns, wanted.text);
}

bool words_choice(struct words *w, const char *choices, char *word, size_t size)
{
    size_t length;
    for (const char *at = choices; *at; at += length + (at[length] == '|')) {
        length = strcspn(at, "|");
        snprintf(word, size, "%.*s", (int)length, at);
        if (words_accept(w, word))
            return true;
    }
    return words_expected(w, choices);
}

int characters_find(const struct character *all, int count, struct bytes name)
{
    for (int i = 0; i < count; i++)
        if (bytes_equal(bytes_of(all[i].name), name))
            return i;
    return -1;
}

static bool take_character(struct words *w, const char *kind, const struct character *all,
                           int count, int *found)
{
    struct buffer wanted = {0};
    buffer_printf(&wanted, "a %s (%s", kind, count ? "" : "none is declared yet");
    for (int i = 0; i < count; i++)
        buffer_printf(&wanted, "%s%s", i ? ", " : "", all[i].name);
    buffer_printf(&wanted, ")");
    *found = characters_find(all, count, words_peek(w));
    bool good = words_settle(w, *found >= 0, wanted.data);
    buffer_free(&wanted);
    return good;
}

bool words_node(struct words *w, int *node)
{
    return take_character(w, "node", w->scenario->nodes, w->scenario->node_count, node);
}

bool words_client(struct words *w, int *client)
{
    return take_character(w, "client", w->scenario->clients, w->scenario->client_count, client);
}

static bool take_set(struct words *w, bool (*take_one)(struct words *, int *), int count,
                     uint64_t *set)
{
    *set = words_accept(w, "all") ? (UINT64_C(1) << count) - 1 : 0;
    while (!*set || (words_peek(w).size > 0 && !bytes_is_word(words_peek(w), "/"))) {
        int one;
        if (!take_one(w, &one))
            return false;
        *set |= UINT64_C(1) << one;
    }
    return true;
}

bool words_nodes(struct words *w, node_set *nodes)
{
    uint64_t set;
    bool good = take_set(w, words_node, w->scenario->node_count, &set);
    *nodes = (node_set)set;
    return good;
}

bool words_clients(struct words *w, uint64_t *clients)
{
    return take_set(w, words_client, w->scenario->client_count, clients);
}

bool words_message_kind(struct words *w, enum message_kind *kind)
{
    struct buffer kinds = {0};
    for (*kind = 0; *kind < MSG_KINDS && !words_accept(w, message_kind_name(*kind)); ++*kind)
        buffer_printf(&kinds, "%s%s", kinds.size ? "|" : "", message_kind_name(*kind));
    bool good = *kind < MSG_KINDS || words_expected(w, kinds.data);
    buffer_free(&kinds);
    return good;
}
