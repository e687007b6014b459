#include "cli/contend.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/list.h"
#include "base/text.h"
#include "os/clock.h"

enum { OWNER_LEVEL_SIZE = 16 };

static void announce_wait(const struct lock_request *request, enum client_result why)
{
    (void)why;
    const struct contender *c = CONTAINER_OF(request, struct contender, request);
    cli_say("waiting for '%s': %s", text_show(request->name).text, client_error(c->client));
}

void contender_init(struct contender *c)
{
    *c = (struct contender){.request = {.ttl = span_ms(TTL_DEFAULT_MS), .wait = SPAN_FOREVER},
                            .busy_status = EXIT_BUSY};
}

void contender_option(struct contender *c, int option)
{
    struct lock_request *r = &c->request;
    switch (option) {
    case 'n':
        r->wait.ns = 0;
        break;
    case 'w': { /* As with flock(1), -n wins in either order. */
        struct span wait = cli_span("-w", optarg);
        r->wait = r->wait.ns == 0 ? r->wait : wait;
        break;
    }
    case 'E':
        c->busy_status = (int)cli_int("-E", optarg, 0, 255);
        break;
    case OPTION_TTL:
        r->ttl = remote_ttl(optarg);
        break;
    case OPTION_AT_LEAST:
        r->at_least = cli_span("--at-least", optarg);
        if (r->at_least.ns > AT_LEAST_MAX_MS * NS_PER_MS)
            cli_usage_error("--at-least: '%s' is more than 24h", text_show_string(optarg).text);
        break;
    case OPTION_VALUE:
        r->value = bytes_of(optarg);
        if (r->value.size > LOCK_VALUE_MAX)
            cli_usage_error("--value has %zu bytes; the limit is %d", r->value.size,
                            LOCK_VALUE_MAX);
        break;
    case OPTION_VERBOSE:
        c->verbose = true;
        r->on_wait = announce_wait;
        break;
    case OPTION_SERVERS:
        c->servers = optarg;
        break;
    default:
        BATON_ASSERT(option == 'x' || option == 'e');
    }
}

/* One level below the `baton lock` that we run under, if any: its lock is held while we wait. */
static void choose_owner(struct contender *c)
{
    const char *outer = getenv("BATON_OWNER");
    outer = outer ? outer : "";
    int size = snprintf(c->owner, sizeof c->owner, "%s%s%.*s", outer, *outer ? "/" : "",
                        OWNER_LEVEL_SIZE, unique_word().text);
    if (size > LOCK_OWNER_MAX)
        cli_usage_error("BATON_OWNER is too long: locks can be nested %d deep",
                        (LOCK_OWNER_MAX + 1) / (OWNER_LEVEL_SIZE + 1));
    c->request.owner = bytes_of(c->owner);
}

/* Being busy is routine for a cron job, and anything printed would be mailed. */
static int report_failure(const struct contender *c, enum client_result result)
{
    if (result != CLIENT_BUSY)
        return remote_fail(c->client, result);
    if (c->verbose)
        cli_say("'%s' is %s", text_show(c->request.name).text,
                c->request.wait.ns ? "still taken; giving up" : "taken");
    return c->busy_status;
}

bool contender_acquire(struct contender *c, int *status)
{
    choose_owner(c);
    c->client = remote_open(c->servers);
    signals_open(&c->signals);

    struct mono_time began = os_now();
    struct interrupt interrupt = {{c->signals.fd, -1}, MONO_NEVER};
    enum client_result result = lease_acquire(c->client, &c->request, interrupt, &c->lease);
    if (result == CLIENT_OK && c->verbose)
        cli_say("got '%s' with token %" PRId64 " after %s", text_show(c->request.name).text,
                c->lease.token, text_show_span(mono_since(os_now(), began)).text);

    struct caught caught;
    if (signals_take(&c->signals, &caught)) {
        if (result == CLIENT_OK)
            contender_release(c);
        *status = 128 + caught.number;
        return false;
    }
    *status = result == CLIENT_OK ? 0 : report_failure(c, result);
    return result == CLIENT_OK;
}

void contender_release(struct contender *c)
{
    enum client_result result = lease_release(c->client, &c->lease, NO_INTERRUPT);
    if (result != CLIENT_OK && result != CLIENT_LOST)
        cli_say("could not release '%s', so it will run out by itself: %s",
                text_show(c->request.name).text, client_error(c->client));
    else if (c->verbose)
        cli_say("released '%s'", text_show(c->request.name).text);
}

int contender_finish(struct contender *c, int status)
{
    client_free(c->client);
    signals_close(&c->signals, status);
    return status;
}
