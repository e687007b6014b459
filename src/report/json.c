#include "report/json.h"

#include "base/text.h"
#include "wire/resp.h"

enum { NESTING_MAX = 32 };

json_t *escaped_json_text(struct bytes text)
{
    struct buffer escaped = {0};
    text_escape(&escaped, text);
    json_t *string = json_string(escaped.data);
    buffer_free(&escaped);
    return string;
}

static json_t *convert(struct bytes value, json_text_maker *make_text, int depth)
{
    bool is_map = value.size > 0 && value.data[0] == '%';
    struct resp_item item;
    if (resp_take(&value, &item) != RESP_OK || item.kind == RESP_NIL || depth > NESTING_MAX)
        return json_null();
    if (item.kind == RESP_INT)
        return json_integer(item.number);
    if (item.kind != RESP_ARRAY)
        return make_text(item.text);

    json_t *whole = is_map ? json_object() : json_array();
    struct bytes part;
    while ((!is_map || resp_take(&value, &item) == RESP_OK) &&
           resp_take_value(&value, &part) == RESP_OK) {
        if (is_map)
            json_object_setn_new(whole, item.text.data, item.text.size,
                                 convert(part, make_text, depth + 1));
        else
            json_array_append_new(whole, convert(part, make_text, depth + 1));
    }
    return whole;
}

json_t *resp_to_json(struct bytes value, json_text_maker *make_text)
{
    return convert(value, make_text, 0);
}
