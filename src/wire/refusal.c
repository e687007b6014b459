#include "wire/refusal.h"

#include "base/text.h"

bool refusal_read(struct bytes data, struct error *why)
{
    size_t mark = strlen(REFUSAL_MARK);
    if (data.size <= mark || memcmp(data.data, REFUSAL_MARK, mark) != 0)
        return false;
    struct bytes text = bytes_skip(data, mark);
    const char *end = memchr(text.data, '\r', text.size);
    if (end)
        text.size = (size_t)(end - text.data);
    error_set(why, "it answered '%s'", text_show(text).text);
    return true;
}
