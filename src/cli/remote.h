/* What the subcommands that talk to a cluster share. */
#pragma once

#include "baton.h"
#include "cli/cli.h"
#include "client/client.h"

/* Values for struct option. A subcommand numbers its own from OPTION_OWN. */
enum { OPTION_SERVERS = 256, OPTION_JSON, OPTION_TTL, OPTION_OWN };

#define HELP_SERVERS                                                                        \
    "      --servers LIST       HOST:PORT,HOST:PORT,... (default: BATON_SERVERS, then\n"    \
    "                           " CLIENT_CONFIG_PATH ", then 127.0.0.1:7420)\n"             \
    "      --key FILE           the shared key (default: BATON_KEY_FILE, then that file)\n" \
    "      --tls-cert FILE, --tls-key FILE, --tls-ca FILE\n"                                \
    "                           or a certificate, its key, and the nodes' CA\n"

/* These exit with a usage error if the text is wrong. `servers` may be NULL. */
struct client *remote_open(const char *servers);
struct baton *remote_open_handle(const char *servers);
struct bytes remote_lock_name(const char *text);
struct span remote_ttl(const char *text);

/* Prints the client's error, and returns the exit status for `result`. */
int remote_fail(const struct client *c, enum client_result result);
int remote_fail_call(enum baton_status status);

/* A RESP3 value as JSON. Text that is not UTF-8 is escaped as for a terminal. */
json_t *remote_json(struct bytes value);
json_t *remote_json_text(struct bytes text);
json_t *remote_json_ms_until(struct mono_time t);
/* Prints {"name": ..., "token": ..., KEY: VALUE}. */
void remote_print_grant(struct bytes name, int64_t token, const char *key, json_t *value);
