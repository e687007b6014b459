#include "trace/trace.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "os/lines.h"

void trace_free(struct trace *t)
{
    for (size_t i = 0; i < t->count; i++)
        free(t->entries[i]);
    free(t->entries);
    free(t->by_node);
}

bool trace_add(struct trace *t, const struct trace_event *e, struct error *err)
{
    if (t->count == TRACE_EVENTS_MAX)
        return error_set(err, "a trace has at most %d events", TRACE_EVENTS_MAX);
    struct entry *entry = mem_alloc(sizeof *entry + e->text.size + 1);
    entry->event = *e;
    entry->event.text.data = (char *)(entry + 1);
    if (e->text.size > 0)
        memcpy(entry + 1, e->text.data, e->text.size);
    t->entries = mem_grow(t->entries, t->count, &t->capacity, sizeof *t->entries);
    t->entries[t->count++] = entry;
    return true;
}

static bool is_header(struct bytes line)
{
    return strncasecmp(line.data, TRACE_HEADER, strlen(TRACE_HEADER)) == 0;
}

static bool check_header(struct bytes line, struct error *err)
{
    if (!is_header(line))
        return error_set(err, "expected '" TRACE_HEADER " %d', which starts a trace, not '%s'",
                         TRACE_FORMAT, text_show(line).text);
    return strtol(line.data + strlen(TRACE_HEADER), NULL, 10) == TRACE_FORMAT ||
           error_set(err, "this is '%s', and this release reads format %d", text_show(line).text,
                     TRACE_FORMAT);
}

static bool read_lines(struct trace *t, struct lines *lines, struct buffer *scratch,
                       struct error *err)
{
    bool begun = false;
    enum read_result result;
    for (struct bytes line; (result = lines_next(lines, &line, err)) == READ_OK;) {
        struct trace_event e;
        line = bytes_skip(line, strspn(line.data, " \t"));
        if (line.size == 0 || line.data[0] == '#')
            continue;
        bool valid =
            !begun || is_header(line)
                ? check_header(line, err)
                : trace_take_event(line, &t->names, &e, scratch, err) && trace_add(t, &e, err);
        if (!valid)
            return error_wrap(err, "%s:%ld", lines_name(lines), lines_number(lines));
        begun = true;
    }
    return result == READ_END &&
           (begun || error_set(err, "%s is empty, and no trace", lines_name(lines)));
}

bool trace_read(struct trace *t, const char *path, struct error *err)
{
    struct lines *lines = lines_open(path, err);
    if (!lines)
        return false;
    struct buffer scratch = {0};
    bool valid = read_lines(t, lines, &scratch, err);
    buffer_free(&scratch);
    lines_close(lines);
    return valid;
}

void trace_write(const struct trace *t, FILE *out)
{
    struct buffer line = {0};
    fprintf(out, TRACE_HEADER " %d\n", TRACE_FORMAT);
    for (size_t i = 0; i < t->count; i++) {
        line.size = 0;
        trace_put_event(&line, &t->names, &t->entries[i]->event);
        fprintf(out, "%s\n", line.data);
    }
    buffer_free(&line);
}

static bool lists(const char *list, const char *word)
{
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (bytes_is_word((struct bytes){list, length}, word))
            return true;
    }
    return false;
}

static bool shows_message(const struct trace_filter *f, const struct entry *entry)
{
    const struct trace_event *e = &entry->event;
    bool about_lock = bytes_equal(e->text, f->lock) ||
                      (entry->partner && bytes_equal(entry->partner->event.text, f->lock));
    if (f->lock.size > 0 && !about_lock)
        return false;
    if (!f->kinds)
        return !lists("heartbeat,raft,time", e->word);
    return lists(f->kinds, e->word) || lists(f->kinds, "all");
}

bool trace_filter_shows(const struct trace_filter *f, const struct entry *entry)
{
    const struct trace_event *e = &entry->event;
    if (!trace_filter_spans(f, entry->time.physical_ns))
        return false;
    if (event_is_message(e))
        return shows_message(f, entry);
    bool about_a_lock = e->kind >= EVENT_ASK && e->kind <= EVENT_ANSWER;
    return !about_a_lock || f->lock.size == 0 || bytes_equal(e->text, f->lock);
}
