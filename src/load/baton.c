/* baton's own protocol, for the load engine. */
#include "base/text.h"
#include "load/protocol.h"
#include "wire/resp.h"

static void acquire(struct load_lane *lane)
{
    const struct load_plan *plan = lane->link->plan;
    struct buffer *out = &lane->link->out;
    resp_put_array(out, plan->owners ? 8 : 6);
    resp_put_text(out, "LOCK");
    resp_put_string(out, lane->name);
    resp_put_text(out, "TTL");
    resp_put_number_string(out, span_to_ms(plan->ttl));
    resp_put_text(out, "WAIT");
    resp_put_text(out, plan->one_name ? "FOREVER" : "0");
    if (plan->owners) {
        resp_put_text(out, "OWNER");
        resp_put_number_string(out, (intptr_t)lane);
    }
    load_await(lane);
}

static void release(struct load_lane *lane)
{
    struct buffer *out = &lane->link->out;
    resp_put_array(out, 3);
    resp_put_text(out, "UNLOCK");
    resp_put_string(out, lane->name);
    resp_put_number_string(out, lane->token);
    load_await(lane);
}

static bool receive(struct load_link *link, struct bytes *in, struct error *err)
{
    struct bytes reply;
    struct resp_item item;
    enum resp_result result = resp_take_value(in, &reply);
    if (result == RESP_INCOMPLETE)
        return true;
    if (result == RESP_MALFORMED || resp_take(&reply, &item) != RESP_OK)
        return error_set(err, "the reply is not RESP; is this a baton node?");
    if (item.kind == RESP_ERROR)
        return error_set(err, "%s", text_show(item.text).text);

    struct load_lane *lane = load_take_awaited(link);
    if (!lane)
        return error_set(err, "a reply came that was not asked for");
    if (lane->token && item.kind == RESP_INT)
        load_released(lane, item.number == 1);
    else if (!lane->token && item.kind == RESP_ARRAY && resp_take(&reply, &item) == RESP_OK &&
             item.kind == RESP_INT && item.number > 0)
        load_granted(lane, item.number);
    else
        return error_set(err, "'%s' was not %s", lane->name.data,
                         lane->token ? "released" : "granted");
    return true;
}

const struct load_protocol LOAD_BATON = {
    .name = "baton",
    .fenced = true,
    .pipelines = true,
    .acquire = acquire,
    .release = release,
    .receive = receive,
};
