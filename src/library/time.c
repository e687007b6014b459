/* The calls on the time. */
#include <stdatomic.h>
#include <time.h>

#include "base/text.h"
#include "client/now.h"
#include "library/handle.h"
#include "os/clock.h"

enum { NAP_MAX_MS = 1000, NO_TIME_NAP_MS = 50 };

static enum baton_status report(enum time_reference reference, const struct time_reading *r,
                                struct baton_time *time)
{
    if (reference == REFERENCE_NONE)
        return failure(BATON_NO_TIME, NOW_NOT_SYNCHRONISED);
    *time =
        (struct baton_time){r->now.ns, r->earliest.ns, r->latest.ns, reference == REFERENCE_UTC};
    return BATON_OK;
}

static enum baton_status read_page(struct page_reader *page, struct baton_time *time)
{
    struct time_reading reading;
    return report(page_reader_now(page, &reading), &reading, time);
}

static enum baton_status open_page(void *argument)
{
    struct baton *b = argument;
    struct error err;
    struct page_reader *none = NULL, *page = page_reader_open(b->page_path, DEFAULT_PORT, &err);
    if (!page)
        return failure(BATON_UNAVAILABLE, "%s", err.text);
    if (!atomic_compare_exchange_strong(&b->page, &none, page))
        page_reader_close(page);
    return BATON_OK;
}

struct answer {
    struct time_reading reading;
    enum time_reference reference;
};

static enum client_result ask(struct client *c, void *argument)
{
    struct answer *a = argument;
    return now_ask(c, &a->reading, &a->reference);
}

static enum baton_status find_time(struct baton *b, struct baton_time *time)
{
    enum baton_status status = b->page                     ? BATON_OK
                               : b->page_use == PAGE_NEVER ? BATON_UNAVAILABLE
                                                           : failure_contain(open_page, b);
    if (status == BATON_OK)
        return read_page(b->page, time);
    if (b->page_use == PAGE_ONLY)
        return status;
    struct answer a;
    status = handle_run(b, ask, &a);
    return status == BATON_OK ? report(a.reference, &a.reading, time) : status;
}

enum baton_status baton_now(struct baton *b, struct baton_time *time)
{
    if (!time)
        return failure_null("the place for the time");
    struct page_reader *page = b ? b->page : NULL;
    if (page)
        return read_page(page, time);
    return handle_enter(b) ? BATON_MISUSE : handle_leave(b, find_time(b, time));
}

static enum baton_status wait_past(struct baton *b, int64_t time_ns, struct mono_time give_up)
{
    for (;;) {
        struct baton_time time = {0};
        enum baton_status status = find_time(b, &time);
        if (status == BATON_OK ? time.earliest_ns > time_ns : status != BATON_NO_TIME)
            return status;
        struct span left = {time_ns - time.earliest_ns};
        struct mono_time now = os_now();
        if (!mono_before(now, give_up))
            return status != BATON_OK ? status
                                      : failure(BATON_TIMED_OUT, "that time may still be %s away",
                                                text_show_span(left).text);
        struct mono_time wake = mono_add(now, status == BATON_OK ? left : span_ms(NO_TIME_NAP_MS));
        wake = mono_min(mono_min(wake, give_up), mono_add(now, span_ms(NAP_MAX_MS)));
        nanosleep(&(struct timespec){.tv_nsec = os_sleep_span(now, wake).ns}, NULL);
    }
}

enum baton_status baton_wait_past(struct baton *b, int64_t time_ns, int64_t wait_ms)
{
    struct span wait;
    if (time_ns < 0)
        return failure(BATON_MISUSE, "time_ns is negative; give nanoseconds since 1970");
    if (argument_wait(wait_ms, &wait) || handle_enter(b))
        return BATON_MISUSE;
    return handle_leave(b, wait_past(b, time_ns, mono_add(os_now(), wait)));
}
