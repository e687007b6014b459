#include "client/report.h"

#include "wire/resp.h"

static bool find(struct bytes map, const char *key, enum resp_kind kind, struct resp_item *item,
                 struct bytes *rest)
{
    return resp_find(map, key, rest) && resp_take(rest, item) == RESP_OK &&
           (item->kind == kind || (kind == RESP_STRING && item->kind == RESP_STATUS));
}

struct bytes report_text(struct bytes map, const char *key)
{
    struct resp_item item;
    struct bytes rest;
    return find(map, key, RESP_STRING, &item, &rest) ? item.text : bytes_of("");
}

int64_t report_number(struct bytes map, const char *key)
{
    struct resp_item item;
    struct bytes rest;
    return find(map, key, RESP_INT, &item, &rest) ? item.number : 0;
}

struct bytes report_items(struct bytes map, const char *key)
{
    struct resp_item item;
    struct bytes rest;
    return find(map, key, RESP_ARRAY, &item, &rest) ? rest : bytes_of("");
}

bool report_is_active(struct bytes status)
{
    return bytes_is_word(report_text(status, "state"), "active");
}

bool survey_is_safe(const struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        struct bytes status = survey->reports[i];
        if (!report_is_active(status) || !report_number(status, "safe_to_stop"))
            return false;
    }
    return survey->count > 0;
}
