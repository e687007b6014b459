#include "sim/history.h"

#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/memory.h"

/* Appends a new item of zeroes. */
static void *pile_add(struct pile *p, size_t size)
{
    p->items = mem_grow(p->items, p->count, &p->capacity, sizeof *p->items);
    return p->items[p->count++] = mem_alloc(size);
}

static void pile_free(struct pile *p)
{
    for (size_t i = 0; i < p->count; i++)
        free(p->items[i]);
    free(p->items);
}

void history_free(struct history *h)
{
    PILE_EACH (story, &h->stories, struct story) {
        free(story->name);
        pile_free(&story->claims);
        pile_free(&story->tenures);
    }
    pile_free(&h->stories);
    pile_free(&h->calls);
    index_free(&h->by_name);
}

static struct story *story_of(struct history *h, const char *name)
{
    uint64_t hash = XXH64(name, strlen(name), 0);
    struct story *story;
    for (size_t probe = 0; (story = index_next(&h->by_name, hash, &probe));)
        if (strcmp(story->name, name) == 0)
            return story;
    story = pile_add(&h->stories, sizeof *story);
    story->name = mem_strdup(name);
    story->shown = text_show_string(name);
    index_add(&h->by_name, hash, story);
    return story;
}

struct claim *history_claim(struct history *h, struct user *user, const char *name,
                            const struct claim_terms *terms)
{
    struct story *story = story_of(h, name);
    struct claim *c = pile_add(&story->claims, sizeof *c);
    *c = (struct claim){.story = story, .user = user, .terms = *terms, .cancelled = MONO_NEVER};
    snprintf(c->id, sizeof c->id, "r%u", ++h->claim_count);
    return c;
}

struct call *history_on_sent(struct history *h, const struct call *sent)
{
    struct call *call = pile_add(&h->calls, sizeof *call);
    struct claim *claim = sent->claim;
    *call = *sent;
    if (call->verb == VERB_LOCK) {
        claim->last = call;
        if (claim->copies++ == 0) {
            claim->first = call;
            claim->floor = h->highest_token;
        }
    } else if (call->verb == VERB_UNLOCK) {
        call->tenure->unlocked = mono_min(call->tenure->unlocked, call->sent);
    } else if (call->verb == VERB_CANCEL) {
        claim->cancelled = mono_min(claim->cancelled, call->sent);
    }
    return call;
}

struct tenure *history_on_grant(struct history *h, const struct call *call, uint64_t token)
{
    struct pile *tenures = &call->claim->story->tenures;
    size_t place = tenures->count;
    for (; place > 0; place--) {
        struct tenure *earlier = tenures->items[place - 1];
        if (earlier->token == token && earlier->claim == call->claim)
            return earlier;
        if (earlier->token < token)
            break;
    }
    struct tenure *t = pile_add(tenures, sizeof *t);
    *t = (struct tenure){call->claim, token, call->answered, {0}, MONO_NEVER, MONO_NEVER};
    memmove(tenures->items + place + 1, tenures->items + place,
            (tenures->count - 1 - place) * sizeof *tenures->items);
    tenures->items[place] = t;
    if (token > h->highest_token)
        h->highest_token = token;
    return t;
}

const char *verb_name(enum verb verb)
{
    static const char *const NAMES[] = {"LOCK", "RENEW", "UNLOCK", "CHECK", "CANCEL", "HOLDERS"};
    return NAMES[verb];
}

const char *call_outcome_word(const struct call *call)
{
    static const char *const ERRORS[] = {"noquorum", "quarantine", "deadlock"};
    static const char *const WORDS[][2] = {
        [VERB_LOCK] = {"granted", "busy"},     [VERB_RENEW] = {"renewed", "lost"},
        [VERB_UNLOCK] = {"released", "gone"},  [VERB_CHECK] = {"held", "gone"},
        [VERB_CANCEL] = {"withdrawn", "gone"}, [VERB_HOLDERS] = {"held", "gone"},
    };
    if (call->outcome == OUTCOME_YES || call->outcome == OUTCOME_NO)
        return WORDS[call->verb][call->outcome == OUTCOME_NO];
    if (call->outcome != OUTCOME_REFUSED)
        return call->outcome == OUTCOME_PENDING ? "pending" : "dropped";
    for (size_t i = 0; i < COUNT_OF(ERRORS); i++)
        if (strcasecmp(call->error, ERRORS[i]) == 0)
            return ERRORS[i];
    return "error";
}
