#include "cli/trace_options.h"

#include <errno.h>

#include "cli/remote.h"
#include "report/svg.h"
#include "wire/peer.h"

static void check_kind(struct bytes word)
{
    if (bytes_is_word(word, "all") || bytes_is_word(word, "none"))
        return;
    struct error known = {""};
    for (int kind = 0; kind < MSG_KINDS; kind++) {
        if (bytes_is_word(word, message_kind_name(kind)))
            return;
        size_t used = strlen(known.text);
        snprintf(known.text + used, sizeof known.text - used, "%s, ", message_kind_name(kind));
    }
    cli_usage_error("--kind: '%s' is none of %sall or none", text_show(word).text, known.text);
}

static const char *checked_kinds(const char *list)
{
    for (const char *at = list;; at++) {
        size_t length = strcspn(at, ",");
        check_kind((struct bytes){at, length});
        at += length;
        if (!*at)
            return list;
    }
}

static enum clock_label clock_named(const char *name)
{
    static const char *const NAMES[] = {
        [LABEL_LAMPORT] = "lamport", [LABEL_VECTOR] = "vector", [LABEL_NONE] = "none"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (bytes_is_word(bytes_of(name), NAMES[i]))
            return (enum clock_label)i;
    cli_usage_error("--clock: '%s' is not lamport, vector or none", text_show_string(name).text);
}

void trace_options_take(struct trace_options *o, int option, const char *value)
{
    struct trace_filter *f = &o->filter;
    f->has_from |= option == OPTION_TRACE_SINCE;
    f->has_to |= option == OPTION_TRACE_UNTIL;
    if (option == OPTION_TRACE_OUT)
        o->out = value;
    else if (option == OPTION_TRACE_SVG)
        o->svg = value;
    else if (option == OPTION_TRACE_LOCK)
        f->lock = remote_lock_name(value);
    else if (option == OPTION_TRACE_KIND)
        f->kinds = checked_kinds(value);
    else if (option == OPTION_TRACE_SINCE)
        f->from_ns = cli_span("--since", value).ns;
    else if (option == OPTION_TRACE_UNTIL)
        f->to_ns = cli_span("--until", value).ns;
    else if (option == OPTION_TRACE_CLOCK)
        o->clock = clock_named(value);
}

static int save_trace(const char *path, const struct trace *t)
{
    if (strcmp(path, "-") == 0) {
        trace_write(t, stdout);
        return 0;
    }
    FILE *file = fopen(path, "we");
    if (file) {
        trace_write(t, file);
        bool written = !ferror(file);
        if (fclose(file) == 0 && written)
            return 0;
    }
    return cli_fail(EXIT_IO, "cannot write %s: %s", text_show_string(path).text, strerror(errno));
}

static int save_diagram(const struct trace_options *o, const struct trace *t)
{
    struct buffer svg = {0};
    struct error err;
    int status = !diagram_draw(&svg, t, &o->filter, o->clock, &err) ? EXIT_USAGE
                 : !svg_save(&svg, o->svg, &err)                    ? EXIT_IO
                                                                    : 0;
    buffer_free(&svg);
    return status ? cli_fail(status, "%s", err.text) : 0;
}

int trace_options_finish(const struct trace_options *o, struct trace *t)
{
    struct error err;
    int status = trace_merge(t, &err) ? 0 : cli_fail(EXIT_BAD_DATA, "%s", err.text);
    if (status == 0 && o->out)
        status = save_trace(o->out, t);
    return status == 0 && o->svg ? save_diagram(o, t) : status;
}
