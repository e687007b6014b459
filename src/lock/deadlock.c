#include "lock/deadlock.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "lock/graph.h"
#include "lock/op.h"

enum { NONE = -1 };
enum { CYCLE_TEXT_MAX = 900 }; /* With its ending, it fits an error or a line of the log. */

/* A name that somebody waits for. Its waiters are consecutive. */
struct line {
    int first_stuck, end;
    unsigned slots;
    size_t pinned; /* Grants whose owners cannot finish yet. */
    bool due;
};

struct waiter {
    struct place *place;
    int line;
};

/* Of one or more grants that somebody waits for. */
struct owner {
    struct bytes path;
    size_t waits; /* Stuck waiters at or under the path. */
    int holdings; /* The head of a list. */
};

struct holding {
    const struct grant *grant;
    int line, next;
};

struct analysis {
    struct book *book;
    struct line *lines;
    struct waiter *waiters;
    struct owner *owners;
    struct holding *holdings;
    int line_count, waiter_count, owner_count, holding_count;
    struct index by_path;
    int *due; /* Lines whose first stuck waiter should be looked at. */
    int due_count;
};

static struct owner *find_owner(const struct analysis *a, struct bytes path)
{
    uint64_t hash = hasher_hash(&a->book->hasher, path);
    struct owner *o;
    for (size_t probe = 0; (o = index_next(&a->by_path, hash, &probe));)
        if (bytes_equal(o->path, path))
            break;
    return o;
}

/* Gives in turn each owner that a waiter keeps from finishing. Start `path` as the waiter's own. */
static struct owner *next_enclosing(const struct analysis *a, struct bytes *path)
{
    struct owner *o = NULL;
    while (!o && path->size > 0) {
        o = find_owner(a, *path);
        const char *slash = memrchr(path->data, '/', path->size);
        path->size = slash ? (size_t)(slash - path->data) : 0;
    }
    return o;
}

static const struct op *op_of(const struct analysis *a, int waiter)
{
    return &a->waiters[waiter].place->job->op;
}

static void add_holding(struct analysis *a, const struct grant *g)
{
    struct bytes path = details_of(grant_details(g)).owner;
    if (path.size == 0 || g->state != GRANT_HELD) /* Those others end whatever their owners do. */
        return;
    struct owner *o = find_owner(a, path);
    if (!o) {
        o = &a->owners[a->owner_count++];
        *o = (struct owner){path, 0, NONE};
        index_add(&a->by_path, hasher_hash(&a->book->hasher, path), o);
    }
    a->holdings[a->holding_count] = (struct holding){g, a->line_count, o->holdings};
    o->holdings = a->holding_count++;
}

static void add_line(struct analysis *a, struct queue *queue, const struct grant *first)
{
    int start = a->waiter_count;
    LIST_EACH (p, &queue->places, struct place, link)
        if (p->job && p->job->op.wait.ns > 0)
            a->waiters[a->waiter_count++] = (struct waiter){p, a->line_count};
    for (const struct grant *g = first; g; g = grant_next(first, g))
        add_holding(a, g);
    a->lines[a->line_count] = (struct line){start, a->waiter_count, first->slots, 0, true};
    a->due[a->due_count++] = a->line_count++;
}

static void gather(struct analysis *a)
{
    struct queues *queues = &a->book->queues;
    size_t grants = 0;
    LIST_EACH (q, &queues->all, struct queue, link)
        grants += grant_company(table_find(&a->book->table, queue_name(q)));
    a->lines = mem_resize(NULL, queues->by_name.count, sizeof *a->lines);
    a->due = mem_resize(NULL, queues->by_name.count, sizeof *a->due);
    a->waiters = mem_resize(NULL, queues_waiters(queues), sizeof *a->waiters);
    a->owners = mem_resize(NULL, grants, sizeof *a->owners);
    a->holdings = mem_resize(NULL, grants, sizeof *a->holdings);
    LIST_EACH (q, &queues->all, struct queue, link) {
        const struct grant *first = table_find(&a->book->table, queue_name(q));
        if (first)
            add_line(a, q, first);
    }
}

/* Counts a waiter in, or out, against each owner that it keeps from finishing. Returns whether
 * there is any. */
static bool count_wait(struct analysis *a, int waiter, bool stuck)
{
    bool any = false;
    struct bytes path = op_of(a, waiter)->details.owner;
    for (struct owner *o; (o = next_enclosing(a, &path)); any = true) {
        if (stuck ? o->waits++ > 0 : --o->waits > 0)
            continue;
        for (int h = o->holdings; h != NONE; h = a->holdings[h].next) {
            struct line *line = &a->lines[a->holdings[h].line];
            line->pinned += stuck ? 1 : (size_t)-1;
            if (!line->due)
                a->due[a->due_count++] = a->holdings[h].line;
            line->due = true;
        }
    }
    return any;
}

static bool is_shut_out(const struct analysis *a, int waiter)
{
    const struct line *line = &a->lines[a->waiters[waiter].line];
    return !slots_admit(line->slots, line->pinned, op_of(a, waiter)->slots);
}

/* Lets all finish that can. Returns whether any waiter is left. */
static bool reduce(struct analysis *a)
{
    int stuck = a->waiter_count;
    bool any_pins = false;
    for (int w = 0; w < a->waiter_count; w++)
        any_pins |= count_wait(a, w, true);
    while (any_pins && a->due_count > 0) {
        struct line *line = &a->lines[a->due[--a->due_count]];
        line->due = false;
        for (; line->first_stuck < line->end && !is_shut_out(a, line->first_stuck); stuck--)
            count_wait(a, line->first_stuck++, false);
    }
    return any_pins && stuck > 0;
}

/* The vertices are the waiters, then the lines, then the owners. */
static void draw(const struct analysis *a, struct graph *g)
{
    int lines = a->waiter_count, owners = lines + a->line_count;
    graph_init(g, (size_t)owners + (size_t)a->owner_count);
    for (int w = 0; w < a->waiter_count; w++) {
        int line = a->waiters[w].line, first = a->lines[line].first_stuck;
        if (w < first)
            continue;
        /* One that the holders shut out would gain nothing if a waiter ahead of it left. */
        graph_add_edge(g, w, is_shut_out(a, w) ? lines + line : first);
        struct bytes path = op_of(a, w)->details.owner;
        for (const struct owner *o; (o = next_enclosing(a, &path));)
            graph_add_edge(g, owners + (int)(o - a->owners), w);
    }
    for (int o = 0; o < a->owner_count; o++)
        for (int h = a->owners[o].holdings; h != NONE && a->owners[o].waits;
             h = a->holdings[h].next)
            graph_add_edge(g, lines + a->holdings[h].line, owners + o);
}

static bool has_label(const struct details *d)
{
    return d->label.size > 0 && d->host.size > 0;
}

static void put_who(struct buffer *text, const struct details *d)
{
    if (has_label(d))
        buffer_printf(text, "%s (pid %lld on %s)", text_show(d->label).text, (long long)d->pid,
                      text_show(d->host).text);
    else
        buffer_printf(text, "%s", text_show(d->owner.size ? d->owner : bytes_of("a client")).text);
}

/* Who holds that line's lock under that owner. */
static struct details holder_of(const struct analysis *a, int line, int owner)
{
    int h = a->owners[owner].holdings;
    while (a->holdings[h].line != line)
        h = a->holdings[h].next;
    return details_of(grant_details(a->holdings[h].grant));
}

/* Tells the wait at `cycle[i]`, and returns the words that lead to the next. */
static const char *put_wait(const struct analysis *a, const int *cycle, size_t length, size_t i,
                            struct buffer *text)
{
    const struct op *op = op_of(a, cycle[i]);
    int next = cycle[(i + 1) % length];
    put_who(text, &op->details);
    buffer_printf(text, " waits for '%s'", text_show(op->name).text);
    if (next < a->waiter_count) {
        buffer_printf(text, " behind ");
        put_who(text, &op_of(a, next)->details);
        return "; ";
    }
    struct details holder = holder_of(a, next - a->waiter_count,
                                      cycle[(i + 2) % length] - a->waiter_count - a->line_count);
    buffer_printf(text, ", held by ");
    put_who(text, &holder);
    /* Unlike owners' paths, labels do not show which wait belongs to which holder. */
    return has_label(&holder) ? "; inside that, " : "; ";
}

static void describe(const struct analysis *a, const int *cycle, size_t length, struct buffer *text)
{
    const char *link = "";
    size_t waits = 0;
    bool full = false;
    for (size_t i = 0; i < length; i++) {
        waits += cycle[i] < a->waiter_count;
        if (cycle[i] >= a->waiter_count || full)
            continue;
        size_t before = text->size;
        buffer_printf(text, "%s", link);
        link = put_wait(a, cycle, length, i, text);
        full = i > 0 && text->size > CYCLE_TEXT_MAX;
        if (full)
            text->size = before;
    }
    if (full)
        buffer_printf(text, "; and so on, in a cycle of %zu waits", waits);
}

static bool is_younger(const struct analysis *a, int waiter, int than)
{
    return than == NONE || !mono_before(a->waiters[waiter].place->job->arrived,
                                        a->waiters[than].place->job->arrived);
}

struct victim {
    struct place *place;
    struct buffer cycle;
};

/* A deadlock that waits for another may end with it, so only the knots are looked at. */
static size_t choose_victims(const struct analysis *a, struct victim *victims)
{
    struct graph g;
    draw(a, &g);
    int *knots = mem_resize(NULL, g.vertex_count, 3 * sizeof *knots);
    int *youngest = knots + g.vertex_count, *cycle = youngest + g.vertex_count;
    size_t count = 0;
    graph_find_knots(&g, knots);
    for (size_t v = 0; v < g.vertex_count; v++)
        youngest[v] = NONE;
    for (int w = 0; w < a->waiter_count; w++)
        if (knots[w] != NO_VERTEX && op_of(a, w)->details.owner.size > 0 &&
            is_younger(a, w, youngest[knots[w]]))
            youngest[knots[w]] = w;
    for (int w = 0; w < a->waiter_count; w++) {
        if (knots[w] == NO_VERTEX || youngest[knots[w]] != w)
            continue;
        victims[count] = (struct victim){.place = a->waiters[w].place};
        describe(a, cycle, graph_find_cycle(&g, w, cycle), &victims[count++].cycle);
    }
    free(knots);
    graph_free(&g);
    return count;
}

size_t deadlock_find(struct book *book, victim_handler *handle, void *context)
{
    struct analysis a = {.book = book};
    size_t count = 0;
    gather(&a);
    if (reduce(&a)) {
        struct victim *victims = mem_resize(NULL, (size_t)a.waiter_count, sizeof *victims);
        count = choose_victims(&a, victims);
        for (size_t i = 0; i < count; i++) {
            handle(context, victims[i].place, victims[i].cycle.data);
            buffer_free(&victims[i].cycle);
        }
        free(victims);
    }
    free(a.lines);
    free(a.due);
    free(a.waiters);
    free(a.owners);
    free(a.holdings);
    index_free(&a.by_path);
    return count;
}
