#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "sim/scenario/play.h"
#include "sim/scenario/time.h"
#include "sim/scenario/words.h"
#include "wire/limits.h"

#define NO_TIME ((struct span){0})
#define A_DAY span_ms(24 * 3600 * 1000)

void scenario_init(struct scenario *s)
{
    *s = (struct scenario){
        .settings = world_default_settings(), .delay = span_ms(1), .disk_delay = span_ms(1)};
}

void scenario_free(struct scenario *s)
{
    for (size_t i = 0; i < s->step_count; i++)
        free(s->steps[i].lock);
    free(s->steps);
}

static bool read_ms(struct words *w, const char *what, int64_t least, int64_t most, unsigned *ms)
{
    struct span span = {0};
    bool good = words_span(w, what, span_ms(least), span_ms(most), &span);
    *ms = (unsigned)span_to_ms_up(span);
    return good;
}

static bool read_open_span(struct words *w, struct span *span)
{
    *span = SPAN_FOREVER;
    return words_accept(w, "forever") ||
           words_span(w, "'forever' or a duration", NO_TIME, A_DAY, span);
}

static bool read_owner(struct words *w, char owner[static OWNER_TEXT_MAX])
{
    struct bytes word = words_peek(w);
    if (word.size == 0 || word.size >= OWNER_TEXT_MAX)
        return words_expected(w, "an owner of up to 63 bytes");
    memcpy(owner, words_take(w).data, word.size);
    owner[word.size] = '\0';
    return true;
}

static bool read_option(struct words *w, struct step *step)
{
    struct claim_terms *terms = &step->terms;
    int64_t number = 0;
    bool good = true;
    if (words_accept(w, "ttl"))
        return read_ms(w, "a TTL", TTL_MIN_MS, TTL_MAX_MS, &terms->ttl_ms);
    if (words_accept(w, "atleast"))
        return read_ms(w, "a duration", 0, AT_LEAST_MAX_MS, &terms->at_least_ms);
    if (words_accept(w, "wait"))
        return read_open_span(w, &step->wait);
    if (words_accept(w, "for"))
        return read_open_span(w, &step->length);
    if (words_accept(w, "every"))
        return words_span(w, "a duration", span_ms(10), A_DAY, &step->every);
    if (words_accept(w, "owner"))
        return read_owner(w, terms->owner);
    if (words_accept(w, "shared")) {
        terms->shared = true;
    } else if (words_accept(w, "slots")) {
        good = words_int(w, "a number", 1, SCENARIO_CLIENTS_MAX, &number);
        terms->slots = (unsigned)number;
    } else if (words_accept(w, "weight")) {
        good = words_int(w, "a number", 0, 1000000, &number);
        terms->weight = (int)number;
    } else {
        return words_expected(w, "ttl, wait, for, every, atleast, shared, slots, weight or owner");
    }
    return good;
}

static bool read_options(struct words *w, struct step *step)
{
    step->terms = (struct claim_terms){.ttl_ms = TTL_DEFAULT_MS, .named = true};
    while (words_peek(w).size > 0)
        if (!read_option(w, step))
            return false;
    return true;
}

static bool read_lock(struct words *w, struct step *step)
{
    struct bytes name = words_peek(w);
    if (name.size == 0 || name.size > LOCK_NAME_MAX || memchr(name.data, '\0', name.size))
        return words_expected(w, "a lock's name");
    step->lock = memcpy(mem_alloc(name.size + 1), words_take(w).data, name.size);
    return true;
}

static bool read_operand(struct words *w, char letter, struct step *step)
{
    switch (letter) {
    case 'N':
        return words_node(w, &step->node);
    case 'S':
        return words_nodes(w, &step->nodes);
    case 'T':
        return words_nodes(w, &step->others);
    case 'C':
        return words_client(w, &step->client);
    case 'H':
        return words_clients(w, &step->clients);
    case 'L':
        return read_lock(w, step);
    case 'D':
        return words_span(w, "a duration", NO_TIME, A_DAY, &step->length);
    case '#':
        return words_int(w, "a number", 0, INT32_MAX, &step->number);
    case 'K':
        return words_message_kind(w, &step->kind);
    case 'W':
        return words_choice(w, step->action->choices, step->word, sizeof step->word);
    case 'O':
        return read_options(w, step);
    case '/':
        return words_accept(w, "/") || words_expected(w, "'/'");
    default:
        return time_read_operand(w, letter, step);
    }
}

static bool read_operands(struct words *w, struct step *step)
{
    for (const char *letter = step->action->operands; *letter; letter++) {
        if (*letter == '?' && words_accept(w, "none"))
            break;
        if (*letter != '?' && !read_operand(w, *letter, step))
            return false;
    }
    return words_end(w);
}

static bool read_action(struct words *w, struct step *step)
{
    static const struct action *const DEEDS[] = {FAULT_ACTIONS, CLIENT_ACTIONS, TIME_ACTIONS, NULL};
    static const struct action *const CHECKS[] = {EXPECTATIONS, TIME_EXPECTATIONS, NULL};
    step->expects = words_accept(w, "expect");
    struct buffer known = {0};
    for (const struct action *const *table = step->expects ? CHECKS : DEEDS; *table; table++) {
        for (const struct action *a = *table; a->name && !step->action; a++) {
            buffer_printf(&known, "%s%s", known.size ? ", " : "", a->name);
            step->action = words_accept(w, a->name) ? a : NULL;
        }
    }
    if (!step->expects)
        buffer_printf(&known, ", expect");
    const struct action *a = step->action;
    if (!a)
        words_expected(w, known.data);
    buffer_free(&known);
    return a && (read_operands(w, step) ||
                 error_wrap(w->err, "in '%s%s%s%s'", step->expects ? "expect " : "", a->name,
                            a->usage[0] ? " " : "", a->usage));
}

static bool read_step(struct words *w, struct scenario *s, long line)
{
    if (s->step_count == SCENARIO_STEPS_MAX)
        return error_set(w->err, "a scenario has at most %d timed lines", SCENARIO_STEPS_MAX);
    struct step step = {.line = line};
    struct span last = s->step_count ? s->steps[s->step_count - 1].at : NO_TIME;
    if (!words_span(w, "a time", last, A_DAY, &step.at) || !read_action(w, &step)) {
        free(step.lock);
        return false;
    }
    s->steps = mem_grow(s->steps, s->step_count, &s->step_capacity, sizeof *s->steps);
    s->steps[s->step_count++] = step;
    return true;
}

static bool read_new_name(struct words *w, struct character *c)
{
    const struct scenario *s = w->scenario;
    struct bytes name = words_peek(w);
    snprintf(c->name, sizeof c->name, "%.*s", (int)name.size, name.data);
    if (strlen(c->name) != name.size || !roster_valid_name(c->name) || bytes_is_word(name, "all") ||
        bytes_is_word(name, "none") || characters_find(s->nodes, s->node_count, name) >= 0 ||
        characters_find(s->clients, s->client_count, name) >= 0)
        return words_expected(w, "a new name of letters, digits, '.', '-' or '_'");
    words_take(w);
    return true;
}

static bool read_nodes(struct words *w, struct scenario *s)
{
    do {
        if (s->node_count == NODES_MAX)
            return error_set(w->err, "a cluster has at most %d nodes", NODES_MAX);
        if (!read_new_name(w, &s->nodes[s->node_count]))
            return false;
        s->node_count++;
    } while (words_peek(w).size > 0);
    return true;
}

static bool read_client(struct words *w, struct scenario *s)
{
    if (s->client_count == SCENARIO_CLIENTS_MAX)
        return error_set(w->err, "a scenario has at most %d clients", SCENARIO_CLIENTS_MAX);
    struct character *c = &s->clients[s->client_count];
    bool good = read_new_name(w, c) && (words_accept(w, "on") || words_expected(w, "'on'")) &&
                words_node(w, &c->home);
    s->client_count += good;
    return good;
}

static bool read_drift(struct words *w, struct scenario *s)
{
    int client = characters_find(s->clients, s->client_count, words_peek(w)), node = 0;
    int64_t ppm = 0;
    if (!(client >= 0 ? words_client(w, &client) : words_node(w, &node)) ||
        !words_int(w, "parts per million", -100000, 100000, &ppm))
        return false;
    (client >= 0 ? &s->clients[client] : &s->nodes[node])->drift_ppm = (int)ppm;
    return true;
}

static bool read_setting(struct words *w, struct scenario *s)
{
    struct settings *settings = &s->settings;
    int node;
    if (words_accept(w, "nodes"))
        return read_nodes(w, s);
    if (words_accept(w, "client"))
        return read_client(w, s);
    if (words_accept(w, "drift"))
        return read_drift(w, s);
    if (words_accept(w, "weight"))
        return words_node(w, &node) &&
               words_int(w, "a weight", -1000000, 1000000, &s->nodes[node].weight);
    if (words_accept(w, "mutex"))
        return words_choice(w, SIM_MUTEXES, settings->mutex, sizeof settings->mutex);
    if (words_accept(w, "election"))
        return words_choice(w, SIM_ELECTIONS, settings->election, sizeof settings->election);
    if (words_accept(w, "failure-timeout"))
        return words_span(w, "a duration", span_ms(50), span_ms(60000), &settings->failure_timeout);
    if (words_accept(w, "delay"))
        return words_span(w, "a duration", (struct span){NS_PER_US}, span_ms(1000), &s->delay);
    if (words_accept(w, "disk-delay"))
        return words_span(w, "a duration", (struct span){NS_PER_US}, span_ms(1000), &s->disk_delay);
    if (words_accept(w, "seed"))
        return words_int(w, "a number", 0, INT32_MAX, &s->seed);
    return words_expected(w, "at, nodes, client, weight, drift, mutex, election, failure-timeout, "
                             "delay, disk-delay or seed");
}

bool scenario_read_line(struct scenario *s, struct bytes line, long number, struct error *err)
{
    struct words w = {line, s, err};
    if (words_peek(&w).size == 0)
        return true;
    if (words_accept(&w, "at"))
        return read_step(&w, s, number);
    return read_setting(&w, s) && words_end(&w);
}
