#include "cli/contend.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/list.h"
#include "base/text.h"
#include "cli/claimants.h"
#include "cli/guard/alarm.h"
#include "os/clock.h"

enum { OWNER_LEVEL_SIZE = 16, HOLDERS_NAMED = 3, HOLDERS_PATIENCE_MS = 500 };

void contender_init(struct contender *c)
{
    *c = (struct contender){
        .request = {.ttl = span_ms(TTL_DEFAULT_MS), .wait = SPAN_FOREVER, .pid = getpid()},
        .busy_status = EXIT_BUSY};
}

static struct bytes read_text(const char *option, size_t most)
{
    struct bytes text = bytes_of(optarg);
    if (text.size > most)
        cli_usage_error("%s has %zu bytes; the limit is %zu", option, text.size, most);
    return text;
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
        r->value = read_text("--value", LOCK_VALUE_MAX);
        break;
    case OPTION_LABEL:
        r->label = read_text("--label", LOCK_LABEL_MAX);
        break;
    case OPTION_SLOTS:
        r->slots = cli_int("--slots", optarg, 1, SLOTS_MAX);
        break;
    case OPTION_WEIGHT:
        r->weight = cli_int("--weight", optarg, -LOCK_WEIGHT_MAX, LOCK_WEIGHT_MAX);
        break;
    case OPTION_PREEMPT:
        r->preempts = true;
        break;
    case OPTION_VERBOSE:
        c->verbose = true;
        break;
    case OPTION_SERVERS:
        c->servers = optarg;
        break;
    default: /* As with flock(1), the last of these wins. */
        BATON_ASSERT(option == 's' || option == 'x' || option == 'e');
        r->shared = option == 's';
    }
}

/* One level below the `baton lock` that we run under, if any: its lock is held while we wait. */
static void choose_owner(struct contender *c)
{
    const char *outer = getenv("BATON_OWNER");
    outer = outer ? outer : "";
    int size = snprintf(c->owner, sizeof c->owner, "%s%s%.*s", outer, *outer ? "/" : "",
                        OWNER_LEVEL_SIZE, unique_word().text);
    int depth = 1;
    for (const char *at = c->owner; *at; at++)
        depth += *at == '/';
    if (size > LOCK_OWNER_MAX || depth > OWNER_DEPTH_MAX)
        cli_usage_error("BATON_OWNER is at its limit: locks nest %d deep, in %d bytes",
                        OWNER_DEPTH_MAX, LOCK_OWNER_MAX);
    c->request.owner = bytes_of(c->owner);
}

static bool could_join(const struct lock_request *r, const struct claimant *holder, int64_t count)
{
    return r->shared ? bytes_is_word(holder->mode, "shared") : count < holder->slots && r->slots;
}

/* The lock was busy a moment ago. Asking why is not worth much of the wait. */
static void name_obstacle(const struct contender *c, struct buffer *text)
{
    struct bytes holders;
    if (holders_get(c->client, c->request.name, span_ms(HOLDERS_PATIENCE_MS), &holders) !=
        CLIENT_OK) {
        buffer_printf(text, "somebody else has it");
        return;
    }
    int64_t count = 0;
    struct claimant holder, last = {0};
    for (; claimant_take(&holders, &holder); last = holder) {
        if (++count <= HOLDERS_NAMED)
            buffer_printf(text, "%s%s", count == 1 ? "held by " : ", ",
                          claimant_describe(&holder).text);
    }
    if (count > HOLDERS_NAMED)
        buffer_printf(text, " and %" PRId64 " more", count - HOLDERS_NAMED);
    if (count == 0)
        buffer_printf(text, "its last holder has just gone, or kept it with --at-least");
    else if (could_join(&c->request, &last, count))
        buffer_printf(text, "; an earlier waiter, or --at-least, keeps us from joining");
}

static void say_why(const struct contender *c, const char *before, const char *after,
                    enum client_result why)
{
    struct buffer reason = {0};
    if (why == CLIENT_BUSY)
        name_obstacle(c, &reason);
    else
        buffer_printf(&reason, "%s", client_error(c->client));
    cli_say("%s'%s'%s: %s", before, text_show(c->request.name).text, after, reason.data);
    buffer_free(&reason);
}

static void announce_wait(const struct lock_request *request, enum client_result why)
{
    struct contender *c = CONTAINER_OF(request, struct contender, request);
    c->announced = true;
    say_why(c, "waiting for ", "", why);
}

void contender_open(struct contender *c)
{
    struct lock_request *r = &c->request;
    if (r->shared && r->slots)
        cli_usage_error("-s admits any number of holders, and --slots only so many; choose one");
    choose_owner(c);
    gethostname(c->host, sizeof c->host - 1);
    r->host = bytes_of(c->host);
    r->on_wait = c->verbose || isatty(STDERR_FILENO) ? announce_wait : NULL;
    c->client = remote_open(c->servers);
    signals_open(&c->signals);
}

static int report_failure(const struct contender *c, enum client_result result)
{
    if (result == CLIENT_BUSY) {
        /* Being busy is routine for a cron job, and anything printed would be mailed. */
        if (c->verbose || c->announced)
            say_why(c, "", c->request.wait.ns ? " is still taken; giving up" : " is taken", result);
        return c->busy_status;
    }
    int status = remote_fail(c->client, result);
    if (result == CLIENT_DEADLOCK)
        alarm_raise(c->request.owner);
    /* Such as a different number of slots, which no retry will mend. */
    bool our_fault = result == CLIENT_REFUSED && strncmp(client_error(c->client), "ERR ", 4) == 0;
    return our_fault ? EXIT_USAGE : status;
}

bool contender_acquire(struct contender *c, int *status)
{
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
