/* The syntax of the commands that go to the coordinator. */
#include <inttypes.h>

#include "base/text.h"
#include "node/commands.h"
#include "wire/limits.h"

/* Ten years: beyond that a client means FOREVER. */
#define WAIT_MAX_MS (INT64_C(3650) * 24 * 3600 * 1000)

enum operand { NO_OPERAND, TOKEN_OPERAND, ID_OPERAND }; /* After the name. */

static const struct syntax {
    const char *word;
    enum op_kind kind;
    enum operand operand;
    const char *usage;
} SYNTAXES[] = {
    {"LOCK", OP_LOCK, NO_OPERAND,
     "LOCK name [TTL ms] [WAIT ms|FOREVER] [SHARED|SLOTS n] [WEIGHT n] [PREEMPT] [ATLEAST ms] "
     "[VALUE text] [OWNER path] [ID id] [HOST text] [PID n] [LABEL text]"},
    {"UNLOCK", OP_UNLOCK, TOKEN_OPERAND, "UNLOCK name token"},
    {"RENEW", OP_RENEW, TOKEN_OPERAND, "RENEW name token [TTL ms]"},
    {"CHECK", OP_CHECK, TOKEN_OPERAND, "CHECK name token"},
    {"HOLDERS", OP_HOLDERS, NO_OPERAND, "HOLDERS name [UNLESS token WAIT ms|FOREVER]"},
    {"CANCEL", OP_CANCEL, ID_OPERAND, "CANCEL name id"},
    {"REVOKE", OP_REVOKE, NO_OPERAND, "REVOKE name [TOKEN token]"},
    {"LOCKS", OP_LOCKS, NO_OPERAND, "LOCKS [prefix [CURSOR cursor]]"},
};

static const struct syntax *syntax_of(const struct command *command)
{
    for (size_t i = 0; command->count > 0 && i < COUNT_OF(SYNTAXES); i++)
        if (bytes_is_word(command->words[0], SYNTAXES[i].word))
            return &SYNTAXES[i];
    return NULL;
}

const char *command_word(enum op_kind kind)
{
    const struct syntax *syntax = SYNTAXES;
    for (; syntax->kind != kind; syntax++)
        BATON_ASSERT(syntax + 1 < SYNTAXES + COUNT_OF(SYNTAXES));
    return syntax->word;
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

static bool read_unsigned(const char *what, struct bytes word, int64_t least, int64_t most,
                          unsigned *value, struct error *err)
{
    int64_t number = 0;
    bool valid = read_number(what, word, least, most, &number, err);
    *value = (unsigned)number;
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

static bool read_token(const char *what, struct bytes word, int64_t least, struct op *op,
                       struct error *err)
{
    int64_t token = 0;
    bool valid = read_number(what, word, least, INT64_MAX, &token, err);
    op->token = (uint64_t)token;
    return valid;
}

static bool read_owner(struct bytes word, struct op *op, struct error *err)
{
    size_t depth = 1;
    for (size_t i = 0; i < word.size; i++)
        depth += word.data[i] == '/';
    if (depth > OWNER_DEPTH_MAX)
        return error_set(err, "LIMIT OWNER is %zu levels deep, and may be %d", depth,
                         OWNER_DEPTH_MAX);
    return read_text("OWNER", word, 1, LOCK_OWNER_MAX, &op->details.owner, err);
}

static bool set_mode(struct op *op, unsigned slots, struct error *err)
{
    bool first = op->slots == SLOTS_EXCLUSIVE;
    op->slots = slots;
    return first || error_set(err, "ERR use SHARED or SLOTS, and only once");
}

enum option_result { OPTION_UNKNOWN = -1, OPTION_WRONG, OPTION_READ };

static int read_lock_option(struct bytes key, struct bytes value, struct op *op, struct error *err)
{
    struct details *d = &op->details;
    unsigned slots;
    if (bytes_is_word(key, "ID"))
        return read_id(value, op, err);
    if (bytes_is_word(key, "ATLEAST"))
        return read_unsigned("ATLEAST", value, 0, AT_LEAST_MAX_MS, &op->at_least_ms, err);
    if (bytes_is_word(key, "SLOTS"))
        return read_unsigned("SLOTS", value, 1, SLOTS_MAX, &slots, err) && set_mode(op, slots, err);
    if (bytes_is_word(key, "WEIGHT"))
        return read_number("WEIGHT", value, -LOCK_WEIGHT_MAX, LOCK_WEIGHT_MAX, &d->weight, err);
    if (bytes_is_word(key, "VALUE"))
        return read_text("VALUE", value, 0, LOCK_VALUE_MAX, &d->value, err);
    if (bytes_is_word(key, "OWNER"))
        return read_owner(value, op, err);
    if (bytes_is_word(key, "HOST"))
        return read_text("HOST", value, 0, LOCK_LABEL_MAX, &d->host, err);
    if (bytes_is_word(key, "PID"))
        return read_number("PID", value, 0, INT32_MAX, &d->pid, err);
    if (bytes_is_word(key, "LABEL"))
        return read_text("LABEL", value, 0, LOCK_LABEL_MAX, &d->label, err);
    return OPTION_UNKNOWN;
}

/* Returns an option_result. */
static int read_option(struct bytes key, struct bytes value, struct op *op, struct error *err)
{
    bool lock = op->kind == OP_LOCK;
    if ((lock || op->kind == OP_RENEW) && bytes_is_word(key, "TTL"))
        return read_unsigned("TTL", value, TTL_MIN_MS, TTL_MAX_MS, &op->ttl_ms, err);
    if ((lock || op->kind == OP_HOLDERS) && bytes_is_word(key, "WAIT"))
        return read_wait(value, &op->wait, err);
    if (op->kind == OP_HOLDERS && bytes_is_word(key, "UNLESS"))
        return read_token("the token", value, 0, op, err);
    if (op->kind == OP_REVOKE && bytes_is_word(key, "TOKEN"))
        return read_token("the token", value, 1, op, err);
    if (op->kind == OP_LOCKS && bytes_is_word(key, "CURSOR"))
        return read_token("the cursor", value, 0, op, err);
    return lock ? read_lock_option(key, value, op, err) : OPTION_UNKNOWN;
}

static bool read_options(const struct syntax *syntax, const struct bytes *words, size_t count,
                         struct op *op, struct error *err)
{
    bool has_wait = false; /* It may be 0: a resend has only the time that is left. */
    for (size_t i = 0; i < count; i++) {
        struct bytes key = words[i];
        int result = OPTION_UNKNOWN;
        has_wait |= bytes_is_word(key, "WAIT");
        if (op->kind == OP_LOCK && bytes_is_word(key, "SHARED"))
            result = set_mode(op, SLOTS_SHARED, err);
        else if (op->kind == OP_LOCK && bytes_is_word(key, "PREEMPT"))
            result = op->preempts = true;
        else if (++i < count)
            result = read_option(key, words[i], op, err);
        if (result == OPTION_UNKNOWN)
            error_set(err, "ERR '%s' is no option here%s; use %s", text_show(key).text,
                      i < count ? "" : ", or lacks its value", syntax->usage);
        if (result != OPTION_READ)
            return false;
    }
    return !op->preempts || (op->slots == SLOTS_EXCLUSIVE && has_wait) ||
           error_set(err, "ERR PREEMPT is for an exclusive LOCK with a WAIT");
}

static bool parse(const struct syntax *syntax, const struct command *command, struct op *op,
                  struct error *err)
{
    const struct bytes *words = command->words;
    size_t operands = syntax->operand == NO_OPERAND ? 2 : 3;
    bool listing = syntax->kind == OP_LOCKS;
    *op = (struct op){
        .kind = syntax->kind,
        .ttl_ms = syntax->kind == OP_LOCK ? TTL_DEFAULT_MS : 0,
        .follows = syntax->kind == OP_CANCEL,
    };
    if (command->count < operands)
        return listing || error_set(err, "ERR wrong number of arguments; use %s", syntax->usage);
    return read_text("the name", words[1], !listing, LOCK_NAME_MAX, &op->name, err) &&
           (syntax->operand != ID_OPERAND || read_id(words[2], op, err)) &&
           (syntax->operand != TOKEN_OPERAND || read_token("the token", words[2], 0, op, err)) &&
           read_options(syntax, words + operands, command->count - operands, op, err);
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
