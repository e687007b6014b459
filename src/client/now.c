#include "client/now.h"

#include <stdlib.h>

#include "os/clock.h"

const char *now_named_page(const char *page, const char *servers)
{
    if (!page && !servers)
        page = secure_getenv("BATON_TIME_PAGE");
    return page && *page ? page : NULL;
}

bool now_has_usual_page(const struct client_settings *settings, const char *servers)
{
    return !servers && settings->server_count == 1 &&
           address_equal(settings->servers, &(struct address){"127.0.0.1", DEFAULT_PORT});
}

enum client_result now_ask(struct client *c, struct time_reading *reading,
                           enum time_reference *reference)
{
    static const struct bytes NOW = {"NOW", 3};
    struct reply reply;
    client_begin(c, &(struct call){.words = &NOW,
                                   .word_count = 1,
                                   .deadline = mono_add(os_now(), span_ms(NOW_ANSWER_MS))});
    enum client_result result = client_await(c, NO_INTERRUPT, &reply);
    if (result == CLIENT_NO_TIME)
        return client_fail(c, result, "not synchronised:%s", client_error(c) + strlen("NOSYNC"));
    if (result != CLIENT_OK)
        return result;

    /* The node read its clock at some moment of the round trip. */
    reading->now.ns = report_number(reply.value, "now_ns");
    reading->earliest.ns = report_number(reply.value, "earliest_ns");
    reading->latest.ns = report_number(reply.value, "latest_ns");
    bool utc = bytes_is_word(report_text(reply.value, "reference"), "utc");
    *reference = utc ? REFERENCE_UTC : REFERENCE_CLUSTER;
    int64_t trip_ns = mono_since(os_now(), reply.sent).ns;
    reading->now.ns += trip_ns / 2;
    reading->latest.ns += trip_ns + trip_ns / 100;
    return CLIENT_OK;
}
