/* The commands that a node answers itself: STATUS, and what stock Redis clients send. */
#include "node/commands.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "node/status.h"
#include "node/trace_command.h"

enum { CLIENT_NAME_MAX = 256 };

struct call {
    struct session *session;
    struct buffer *out;
    const struct bytes *args; /* After the command's word. */
    size_t count;
};

static void run_ping(const struct call *c)
{
    if (c->count > 0)
        resp_put_string(c->out, c->args[0]);
    else
        resp_put_status(c->out, "PONG");
}

static void run_status(const struct call *c)
{
    status_put(c->out, c->session->version, c->session->node);
}

static void run_now(const struct call *c)
{
    struct time_service *time = c->session->node->time.service;
    if (!time)
        resp_put_error(c->out, "NOSYNC this node keeps no time");
    else if (c->count == 0)
        time_service_put_now(time, c->out, c->session->version);
    else if (bytes_is_word(c->args[0], "SOURCES"))
        time_service_put_sources(time, c->out, c->session->version);
    else
        resp_put_error(c->out, "ERR use NOW, or NOW SOURCES");
}

static void run_members(const struct call *c)
{
    members_run(c->session, c->args, c->count);
}

static void run_trace(const struct call *c)
{
    trace_command_run(c->session, c->args, c->count);
}

static void run_quit(const struct call *c)
{
    resp_put_status(c->out, "OK");
    c->session->channel.closing = true;
}

static void run_select(const struct call *c)
{
    if (bytes_is_word(c->args[0], "0"))
        resp_put_status(c->out, "OK");
    else
        resp_put_error(c->out, "ERR baton has only database 0");
}

/* A wrong password ends the connection, so each guess costs a handshake. */
static bool log_in(const struct call *c, struct bytes password)
{
    struct session *s = c->session;
    if (!s->node->check_password || s->node->check_password(&s->channel, password))
        return true;
    resp_put_error(c->out, "WRONGPASS invalid password; give a line of the key file");
    s->channel.closing = true;
    return false;
}

static void ask_to_log_in(const struct call *c)
{
    resp_put_error(c->out, "NOAUTH Authentication required; show a client certificate, or send "
                           "AUTH with a line of the key file");
}

/* As in Redis, whose clients know these words. */
static void run_auth(const struct call *c)
{
    if (c->count == 1 && !c->session->node->check_password)
        resp_put_error(c->out, "ERR AUTH was called without any password configured for the "
                               "default user; this node has no key");
    else if (log_in(c, c->args[c->count - 1]))
        resp_put_status(c->out, "OK");
}

static void run_command(const struct call *c)
{
    resp_put_array(c->out, 0);
}

static void run_info(const struct call *c)
{
    const struct node *n = c->session->node;
    struct buffer text = {0};
    buffer_printf(&text,
                  "# Server\r\nbaton_version:" BATON_VERSION "\r\nredis_mode:standalone\r\n"
                  "uptime_in_seconds:%" PRId64 "\r\n\r\n# Clients\r\nconnected_clients:%zu\r\n\r\n"
                  "# Persistence\r\nloading:0\r\n\r\n# Replication\r\nrole:master\r\n",
                  mono_since(n->host.now, n->started).ns / NS_PER_S, n->client_count);
    resp_put_string(c->out, buffer_bytes(&text));
    buffer_free(&text);
}

static bool set_name(const struct call *c, struct bytes name)
{
    if (name.size > CLIENT_NAME_MAX) {
        resp_put_error(c->out, "LIMIT a client's name is limited to %d bytes", CLIENT_NAME_MAX);
        return false;
    }
    free(c->session->name);
    c->session->name = memcpy(mem_alloc(name.size + 1), name.data, name.size);
    return true;
}

static void run_client(const struct call *c)
{
    struct bytes what = c->args[0];
    if (c->count == 2 && bytes_is_word(what, "SETNAME")) {
        if (set_name(c, c->args[1]))
            resp_put_status(c->out, "OK");
    } else if (c->count == 1 && bytes_is_word(what, "GETNAME")) {
        if (c->session->name && c->session->name[0])
            resp_put_text(c->out, c->session->name);
        else
            resp_put_nil(c->out, c->session->version);
    } else if (c->count == 1 && bytes_is_word(what, "ID")) {
        resp_put_int(c->out, (int64_t)c->session->id);
    } else if (c->count == 3 && bytes_is_word(what, "SETINFO")) {
        resp_put_status(c->out, "OK");
    } else {
        resp_put_error(c->out,
                       "ERR unknown subcommand '%s'; use CLIENT SETNAME name, GETNAME, ID "
                       "or SETINFO key value",
                       text_show(what).text);
    }
}

static bool take_hello_options(const struct call *c)
{
    for (size_t i = 1; i < c->count;) {
        if (i + 2 < c->count && bytes_is_word(c->args[i], "AUTH")) {
            if (!log_in(c, c->args[i + 2]))
                return false;
            i += 3;
        } else if (i + 1 < c->count && bytes_is_word(c->args[i], "SETNAME")) {
            if (!set_name(c, c->args[i + 1]))
                return false;
            i += 2;
        } else {
            resp_put_error(c->out, "ERR use HELLO [2|3] [AUTH user password] [SETNAME name]");
            return false;
        }
    }
    return true;
}

static void run_hello(const struct call *c)
{
    struct session *s = c->session;
    int64_t version = s->version;
    if (c->count > 0 &&
        (!text_to_int(c->args[0], &version) || version < RESP2 || version > RESP3)) {
        resp_put_error(c->out, "NOPROTO the protocol's version is 2 or 3");
        return;
    }
    if (!take_hello_options(c))
        return;
    if (!session_is_admitted(s)) {
        ask_to_log_in(c);
        return;
    }
    s->version = (enum resp_version)version;
    resp_put_map(c->out, s->version, 7);
    resp_put_text_field(c->out, "server", "baton");
    resp_put_text_field(c->out, "version", BATON_VERSION);
    resp_put_int_field(c->out, "proto", version);
    resp_put_int_field(c->out, "id", (int64_t)s->id);
    resp_put_text_field(c->out, "mode", "standalone");
    resp_put_text_field(c->out, "role", "master");
    resp_put_text(c->out, "modules");
    resp_put_array(c->out, 0);
}

static const struct {
    const char *word;
    size_t least, most; /* Arguments. */
    void (*run)(const struct call *c);
} COMMANDS[] = {
    {"PING", 0, 1, run_ping},
    {"STATUS", 0, 0, run_status},
    {"MEMBERS", 0, COMMAND_WORDS_MAX, run_members},
    {"NOW", 0, 1, run_now},
    {"TRACE", 2, 4, run_trace},
    {"ECHO", 1, 1, run_ping},
    {"HELLO", 0, COMMAND_WORDS_MAX, run_hello},
    {"AUTH", 1, 2, run_auth},
    {"SELECT", 1, 1, run_select},
    {"CLIENT", 1, COMMAND_WORDS_MAX, run_client},
    {"INFO", 0, COMMAND_WORDS_MAX, run_info},
    {"COMMAND", 0, COMMAND_WORDS_MAX, run_command},
    {"QUIT", 0, 0, run_quit},
};

static bool is_open_to_strangers(struct bytes word)
{
    return bytes_is_word(word, "AUTH") || bytes_is_word(word, "HELLO") ||
           bytes_is_word(word, "QUIT");
}

void command_run(struct session *s, const struct command *command)
{
    if (command->count == 0)
        return;
    struct call call = {s, &s->channel.out, command->words + 1, command->count - 1};
    struct error err;
    if (!session_is_admitted(s) && !is_open_to_strangers(command->words[0])) {
        ask_to_log_in(&call);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        if (!bytes_is_word(command->words[0], COMMANDS[i].word))
            continue;
        if (call.count < COMMANDS[i].least || call.count > COMMANDS[i].most)
            resp_put_error(call.out, "ERR wrong number of arguments for %s", COMMANDS[i].word);
        else
            COMMANDS[i].run(&call);
        return;
    }
    if (command_explain(command, &err))
        resp_put_error(call.out, "%s", err.text);
    else
        resp_put_error(call.out,
                       "ERR unknown command '%s'; baton has LOCK, RENEW, UNLOCK, CHECK, CANCEL, "
                       "REVOKE, HOLDERS, LOCKS, NOW and STATUS",
                       text_show(command->words[0]).text);
}
