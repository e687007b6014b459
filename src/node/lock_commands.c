/* The syntax of the commands that go to the coordinator. */
#include <inttypes.h>

#include "base/text.h"
#include "node/commands.h"
#include "wire/limits.h"

/* Ten years: beyond that a client means FOREVER. */
#define WAIT_MAX_MS (INT64_C(3650) * 24 * 3600 * 1000)

enum { TAKES_TOKEN = 1, TAKES_ID = 2, TAKES_TTL = 4, TAKES_TERMS = 8 };

static const struct syntax {
    const char *word;
    enum op_kind kind;
    unsigned takes;
    const char *usage;
} SYNTAXES[] = {
    {"LOCK", OP_LOCK, TAKES_TTL | TAKES_TERMS,
     "LOCK name [TTL ms] [WAIT ms|FOREVER] [ATLEAST ms] [VALUE text] [OWNER path] [ID id]"},
    {"UNLOCK", OP_UNLOCK, TAKES_TOKEN, "UNLOCK name token"},
    {"RENEW", OP_RENEW, TAKES_TOKEN | TAKES_TTL, "RENEW name token [TTL ms]"},
    {"CHECK", OP_CHECK, TAKES_TOKEN, "CHECK name token"},
    {"HOLDERS", OP_HOLDERS, 0, "HOLDERS name"},
    {"CANCEL", OP_CANCEL, TAKES_ID, "CANCEL name id"},
};

static const struct syntax *syntax_of(const struct command *command)
{
    for (size_t i = 0; command->count > 0 && i < COUNT_OF(SYNTAXES); i++)
        if (bytes_is_word(command->words[0], SYNTAXES[i].word))
            return &SYNTAXES[i];
    return NULL;
}

static bool read_text(const char *what, struct bytes word, size_t least, size_t most,
                      struct bytes *text, struct error *err)
{
    *text = word;
    return (word.size >= least && word.size <= most) ||
           error_set(err, "%s %s has %zu bytes, and must have %zu to %zu",
                     word.size > most ? "LIMIT" : "ERR", what, word.size, least, most);
}

static bool read_number(const char *what, struct bytes word, int64_t least, int64_t most,
                        int64_t *number, struct error *err)
{
    return (text_to_int(word, number) && *number >= least && *number <= most) ||
           error_set(err, "ERR %s is '%s', and must be a whole number from %" PRId64 " to %" PRId64,
                     what, text_show(word).text, least, most);
}

static bool read_ms(const char *what, struct bytes word, int64_t least, int64_t most, unsigned *ms,
                    struct error *err)
{
    int64_t number = 0;
    bool valid = read_number(what, word, least, most, &number, err);
    *ms = (unsigned)number;
    return valid;
}

static bool read_wait(struct bytes word, struct span *wait, struct error *err)
{
    int64_t ms = 0;
    bool forever = bytes_is_word(word, "FOREVER");
    if (!forever && !read_number("WAIT, unless FOREVER,", word, 0, WAIT_MAX_MS, &ms, err))
        return false;
    *wait = forever ? SPAN_FOREVER : span_ms(ms);
    return true;
}

static bool read_id(struct bytes word, struct op *op, struct error *err)
{
    op->named = true;
    return read_text("the ID", word, 1, LOCK_ID_MAX, &op->id, err);
}

static bool read_option(const struct syntax *syntax, const struct bytes *words, size_t count,
                        struct op *op, struct error *err)
{
    bool ttl = count > 1 && (syntax->takes & TAKES_TTL);
    bool terms = count > 1 && (syntax->takes & TAKES_TERMS);
    if (ttl && bytes_is_word(words[0], "TTL"))
        return read_ms("TTL", words[1], TTL_MIN_MS, TTL_MAX_MS, &op->ttl_ms, err);
    if (terms && bytes_is_word(words[0], "WAIT"))
        return read_wait(words[1], &op->wait, err);
    if (terms && bytes_is_word(words[0], "ID"))
        return read_id(words[1], op, err);
    if (terms && bytes_is_word(words[0], "ATLEAST"))
        return read_ms("ATLEAST", words[1], 0, AT_LEAST_MAX_MS, &op->at_least_ms, err);
    if (terms && bytes_is_word(words[0], "VALUE"))
        return read_text("VALUE", words[1], 0, LOCK_VALUE_MAX, &op->value, err);
    if (terms && bytes_is_word(words[0], "OWNER"))
        return read_text("OWNER", words[1], 1, LOCK_OWNER_MAX, &op->owner, err);
    return error_set(err, "ERR '%s' is no option here%s; use %s", text_show(words[0]).text,
                     count > 1 ? "" : ", or lacks its value", syntax->usage);
}

static bool parse(const struct syntax *syntax, const struct command *command, struct op *op,
                  struct error *err)
{
    const struct bytes *words = command->words;
    size_t operands = syntax->takes & (TAKES_TOKEN | TAKES_ID) ? 3 : 2;
    int64_t token = 0;
    *op = (struct op){
        .kind = syntax->kind,
        .ttl_ms = syntax->kind == OP_LOCK ? TTL_DEFAULT_MS : 0,
        .follows = syntax->kind == OP_CANCEL,
    };
    if (command->count < operands)
        return error_set(err, "ERR wrong number of arguments; use %s", syntax->usage);
    if (!read_text("the name", words[1], 1, LOCK_NAME_MAX, &op->name, err) ||
        ((syntax->takes & TAKES_ID) && !read_id(words[2], op, err)) ||
        ((syntax->takes & TAKES_TOKEN) &&
         !read_number("the token", words[2], 0, INT64_MAX, &token, err)))
        return false;
    op->token = (uint64_t)token;
    for (size_t i = operands; i < command->count; i += 2)
        if (!read_option(syntax, words + i, command->count - i, op, err))
            return false;
    return true;
}

bool command_to_op(const struct command *command, struct op *op)
{
    struct error err;
    const struct syntax *syntax = syntax_of(command);
    return syntax && parse(syntax, command, op, &err);
}

bool command_explain(const struct command *command, struct error *err)
{
    struct op op;
    const struct syntax *syntax = syntax_of(command);
    return syntax && !parse(syntax, command, &op, err);
}
