/* The words of a scenario's line. Each function takes what it reads off the front, or says what it
 * expected there. Keywords may be in any case; names are as they were declared. */
#pragma once

#include "sim/scenario/scenario.h"

struct words {
    struct bytes rest;
    const struct scenario *scenario;
    struct error *err;
};

/* Empty at the end of the line, or where a comment begins. */
struct bytes words_peek(const struct words *w);
struct bytes words_take(struct words *w);
/* Takes the keywords, which may be several, only if they come next. */
bool words_accept(struct words *w, const char *keywords);
/* Returns false. */
bool words_expected(struct words *w, const char *what);
/* Takes the word if it was `good`. */
bool words_settle(struct words *w, bool good, const char *what);

bool words_end(struct words *w);
bool words_int(struct words *w, const char *what, int64_t least, int64_t most, int64_t *number);
bool words_span(struct words *w, const char *what, struct span least, struct span most,
                struct span *span);
/* `choices` are between '|'. */
bool words_choice(struct words *w, const char *choices, char *word, size_t size);

/* Its place among them, or -1. */
int characters_find(const struct character *all, int count, struct bytes name);
bool words_node(struct words *w, int *node);
bool words_client(struct words *w, int *client);
/* One or more, or "all", up to the end of the line or a "/". */
bool words_nodes(struct words *w, node_set *nodes);
bool words_clients(struct words *w, uint64_t *clients);
bool words_message_kind(struct words *w, enum message_kind *kind);
