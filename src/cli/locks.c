#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "client/holders.h"

enum { COLUMNS = 9, ALIGNED_MAX = 40 }; /* A longer cell pushes only its own row out of line. */

static const char HEADER[] = "NAME\tSTATE\tMODE\tTOKEN\tAGE\tHOST\tPID\tCOMMAND\tVALUE\n";

static const char HELP[] =
    "Usage: baton locks [OPTIONS] [PREFIX]\n"
    "\n"
    "Lists the locks whose names start with PREFIX, or all: the holders of each, then its waiters\n"
    "in their order. COMMAND is the program's name or its --label, never its arguments.\n"
    "\n"
    "      --json               print a list of name, holders, waiters and waiting\n" HELP_SERVERS
    "\n"
    "Exit status: 0 listed, even if there are none; 64 wrong usage; 69 no cluster or no majority.\n"
    "\n"
    "Examples:\n"
    "  baton locks\n"
    "  baton locks --json jobs/ | jq -r '.[].holders[].host'\n";

static const struct option OPTIONS[] = {
    {"servers", required_argument, NULL, OPTION_SERVERS},
    {"json", no_argument, NULL, OPTION_JSON},
    {0},
};

/* Locks come in no order, and a failover starts the listing again, so nothing is printed until all
 * have come. */
struct listing {
    bool json;
    /* For each lock, two strings: its escaped name, and either its JSON or its rows. A row lacks
     * the name, and has a tab before each cell; escaped text has no tab or newline of its own. */
    struct buffer text;
    size_t *starts;
    size_t count, capacity;
};

static void add_text(struct buffer *row, struct bytes text)
{
    buffer_append(row, "\t", 1);
    text_escape(row, text.size ? text : bytes_of("-"));
}

static void add_number(struct buffer *row, int64_t number)
{
    if (number)
        buffer_printf(row, "\t%" PRId64, number);
    else
        add_text(row, (struct bytes){0});
}

static void add_row(struct buffer *row, const struct claimant *c)
{
    add_text(row, c->token ? c->state : bytes_of("waiting"));
    add_text(row, c->mode);
    if (c->slots)
        buffer_printf(row, ":%" PRId64, c->slots);
    add_number(row, c->token);
    add_text(row, bytes_of(text_show_span(c->age).text));
    add_text(row, c->host);
    add_number(row, c->pid);
    add_text(row, c->label);
    buffer_printf(row, "\t%s\n", c->value.size ? text_show(c->value).text : "-");
}

static void add_rows(struct buffer *rows, const struct listed_lock *lock)
{
    struct claimant c;
    int64_t unlisted = lock->waiting;
    for (struct bytes holders = lock->holders; claimant_take(&holders, &c);)
        add_row(rows, &c);
    for (struct bytes waiters = lock->waiters; claimant_take(&waiters, &c); unlisted--)
        add_row(rows, &c);
    if (unlisted > 0)
        buffer_printf(rows, "\twaiting\tand %" PRId64 " more\n", unlisted);
}

static int append(const char *text, size_t size, void *buffer)
{
    buffer_append(buffer, text, size);
    return 0;
}

static void add_lock(void *context, const struct listed_lock *lock)
{
    struct listing *l = context;
    if (!lock) {
        l->count = l->text.size = 0;
        return;
    }
    l->starts = mem_grow(l->starts, l->count, &l->capacity, sizeof *l->starts);
    l->starts[l->count++] = l->text.size;
    text_escape(&l->text, lock->name);
    buffer_append(&l->text, "", 1);
    if (l->json) {
        json_t *json = remote_json(lock->whole);
        json_dump_callback(json, append, &l->text, JSON_ENSURE_ASCII);
        json_decref(json);
    } else {
        add_rows(&l->text, lock);
    }
    buffer_append(&l->text, "", 1);
}

static int by_name(const void *a, const void *b, void *text)
{
    return strcmp((char *)text + *(const size_t *)a, (char *)text + *(const size_t *)b);
}

static const char *name_at(const struct listing *l, size_t i)
{
    return l->text.data + l->starts[i];
}

static const char *body_at(const struct listing *l, size_t i)
{
    return strchr(name_at(l, i), '\0') + 1;
}

static void print_json(const struct listing *l)
{
    putchar('[');
    for (size_t i = 0; i < l->count; i++)
        printf("%s%s", i ? ",\n " : "", body_at(l, i));
    puts("]");
}

/* Widens the column to fit the cell that starts `text`, and with `line` also adds the cell to it.
 * Returns where the cell ends. */
static const char *place_cell(const char *text, size_t *width, struct buffer *line)
{
    size_t size = strcspn(text, "\t\n"), characters = 0;
    for (size_t i = 0; i < size; i++)
        characters += (text[i] & 0xc0) != 0x80;
    if (characters > *width && characters <= ALIGNED_MAX)
        *width = characters;
    if (line) {
        size_t gap = text[size] == '\n' ? 0 : 2 + (characters < *width ? *width - characters : 0);
        buffer_append(line, text, size);
        memset(buffer_reserve(line, gap), ' ', gap);
        line->size += gap;
    }
    return text + size;
}

/* Only measures them, unless it is given a `line` to print with. */
static void place_rows(const char *name, const char *rows, size_t widths[COLUMNS],
                       struct buffer *line)
{
    for (; *rows; rows++) {
        place_cell(name, &widths[0], line);
        for (size_t column = 1; *rows == '\t'; column++)
            rows = place_cell(rows + 1, &widths[column], line);
        if (line) {
            printf("%.*s\n", (int)line->size, line->data);
            line->size = 0;
        }
    }
}

static void place_table(const struct listing *l, size_t widths[COLUMNS], struct buffer *line)
{
    place_rows(HEADER, strchr(HEADER, '\t'), widths, line);
    for (size_t i = 0; i < l->count; i++)
        place_rows(name_at(l, i), body_at(l, i), widths, line);
}

static void print_listing(struct listing *l)
{
    if (l->count > 0)
        qsort_r(l->starts, l->count, sizeof *l->starts, by_name, l->text.data);
    if (l->json) {
        print_json(l);
        return;
    }
    size_t widths[COLUMNS] = {0};
    struct buffer line = {0};
    place_table(l, widths, NULL);
    place_table(l, widths, &line);
    buffer_free(&line);
}

int locks_main(int argc, char **argv)
{
    struct listing l = {0};
    const char *servers = NULL;
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        l.json |= option == OPTION_JSON;
        if (option == OPTION_SERVERS)
            servers = optarg;
    }
    if (argc - optind > 1)
        cli_usage_error("give at most one prefix");
    bool all = !argv[optind] || !*argv[optind];
    struct bytes prefix = all ? bytes_of("") : remote_lock_name(argv[optind]);
    struct client *c = remote_open(servers);

    enum client_result result = locks_list(c, prefix, add_lock, &l);
    int status = result == CLIENT_OK ? 0 : remote_fail(c, result);
    client_free(c);
    if (result == CLIENT_OK)
        print_listing(&l);
    buffer_free(&l.text);
    free(l.starts);
    return status;
}
