#include "wire/resp_command.h"

#include <ctype.h>
#include <stdlib.h>

static const char TOO_LONG[] = "a command is limited to 16384 bytes";
static const char TOO_MANY[] = "a command is limited to 32 words";

static enum resp_result refuse(struct command *command, const char *fault)
{
    command->fault = fault;
    return RESP_MALFORMED;
}

/* Reads TYPE, a count and CRLF. A count above `most` is given as soon as it is seen. */
static enum resp_result take_count(struct bytes *in, char type, size_t most, size_t *count)
{
    if (in->size == 0)
        return RESP_INCOMPLETE;
    if (in->data[0] != type)
        return RESP_MALFORMED;
    size_t i = 1;
    for (*count = 0; i < in->size && in->data[i] >= '0' && in->data[i] <= '9'; i++) {
        *count = *count * 10 + (size_t)(in->data[i] - '0');
        if (*count > most)
            return RESP_OK;
    }
    if (i < in->size && (i == 1 || in->data[i] != '\r'))
        return RESP_MALFORMED;
    if (i + 2 > in->size)
        return RESP_INCOMPLETE;
    if (in->data[i + 1] != '\n')
        return RESP_MALFORMED;
    *in = bytes_skip(*in, i + 2);
    return RESP_OK;
}

static enum resp_result take_array(struct bytes *in, struct command *command)
{
    command->fault = "expected an array of strings";
    enum resp_result result = take_count(in, '*', COMMAND_WORDS_MAX, &command->count);
    if (result != RESP_OK)
        return result;
    if (command->count > COMMAND_WORDS_MAX)
        return refuse(command, TOO_MANY);

    for (size_t i = 0; i < command->count; i++) {
        size_t size;
        result = take_count(in, '$', COMMAND_BYTES_MAX, &size);
        if (result != RESP_OK)
            return result;
        if (size > COMMAND_BYTES_MAX)
            return refuse(command, TOO_LONG);
        if (in->size < size + 2)
            return RESP_INCOMPLETE;
        if (in->data[size] != '\r' || in->data[size + 1] != '\n')
            return refuse(command, "a string is longer than its header says");
        command->words[i] = (struct bytes){in->data, size};
        *in = bytes_skip(*in, size + 2);
    }
    return RESP_OK;
}

/* `*at` is just past a backslash inside double quotes. */
static char take_escape(const char **at, const char *end)
{
    static const char LETTERS[] = "nrtba", MEANINGS[] = "\n\r\t\b\a";
    const char *s = *at;
    if (s[0] == 'x' && end - s >= 3 && isxdigit((unsigned char)s[1]) &&
        isxdigit((unsigned char)s[2])) {
        *at += 3;
        return (char)strtol((char[]){s[1], s[2], '\0'}, NULL, 16);
    }
    const char *letter = memchr(LETTERS, *(*at)++, sizeof LETTERS - 1);
    return letter ? MEANINGS[letter - LETTERS] : s[0];
}

/* Copies one word to `*out`, with quotes as Redis reads them. Fails if one is left open. */
static bool take_word(const char **at, const char *end, char **out)
{
    for (char quote = 0; *at < end || quote;) {
        if (*at == end)
            return false;
        char c = *(*at)++;
        if (quote && c == quote)
            return *at == end || isspace((unsigned char)**at);
        if (!quote && isspace((unsigned char)c))
            break;
        if (!quote && (c == '"' || c == '\''))
            quote = c;
        else if (c == '\\' && *at < end && (quote == '"' || (quote && **at == '\'')))
            *(*out)++ = take_escape(at, end);
        else
            *(*out)++ = c;
    }
    return true;
}

/* A web page can make a browser send any body to this port, after a line like this one. Its method
 * may well be the name of a command. */
static bool is_http(const struct command *command)
{
    return command->count == 3 && command->words[2].size > strlen("HTTP/") &&
           memcmp(command->words[2].data, "HTTP/", strlen("HTTP/")) == 0;
}

static enum resp_result take_inline(struct bytes *in, struct command *command)
{
    const char *at = in->data, *end = memchr(at, '\n', in->size);
    if (!end)
        return RESP_INCOMPLETE;
    /* Nor may a line inside some binary protocol, such as WebRTC's, pass for a command. */
    if (memchr(at, '\0', (size_t)(end - at)))
        return refuse(command, "an inline command has a NUL byte");
    command->count = 0;
    for (char *out = command->unquoted; at < end;) {
        if (isspace((unsigned char)*at)) {
            at++;
            continue;
        }
        if (command->count == COMMAND_WORDS_MAX)
            return refuse(command, TOO_MANY);
        const char *word = out;
        if (!take_word(&at, end, &out))
            return refuse(command, "unbalanced quotes");
        command->words[command->count++] = (struct bytes){word, (size_t)(out - word)};
    }
    if (is_http(command))
        return refuse(command, "this port speaks RESP, the Redis protocol, not HTTP");
    *in = bytes_skip(*in, (size_t)(end + 1 - in->data));
    return RESP_OK;
}

enum resp_result resp_take_command(struct bytes *in, struct command *command)
{
    if (in->size == 0)
        return RESP_INCOMPLETE;
    size_t window = in->size < COMMAND_BYTES_MAX ? in->size : COMMAND_BYTES_MAX;
    struct bytes rest = {in->data, window};
    enum resp_result result =
        in->data[0] == '*' ? take_array(&rest, command) : take_inline(&rest, command);
    if (result == RESP_INCOMPLETE && window == COMMAND_BYTES_MAX)
        return refuse(command, TOO_LONG);
    if (result == RESP_OK)
        *in = bytes_skip(*in, window - rest.size);
    return result;
}
