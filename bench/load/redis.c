/* Redis locks: SET NX PX with a value of one's own, and a script that deletes only that value.
 * With replicas, WAIT 1 follows each SET. A release needs none: losing one is safe. */
#include "base/text.h"
#include "os/clock.h"
#include "protocols.h"
#include "wire/resp.h"

static const char RELEASE_SCRIPT[] =
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0";

struct session {
    char script_sha[41];
    int64_t value;
    bool replicated;
};

static void open_session(struct load_link *link)
{
    struct session *s = link->session;
    uint32_t value;
    os_random(&value, sizeof value);
    *s = (struct session){.value = (int64_t)value + 1};
    s->replicated = link->plan->protocol == &LOAD_REDIS_WAIT;
    resp_put_array(&link->out, 3);
    resp_put_text(&link->out, "SCRIPT");
    resp_put_text(&link->out, "LOAD");
    resp_put_text(&link->out, RELEASE_SCRIPT);
}

static void put_wait(struct buffer *out)
{
    resp_put_array(out, 3);
    resp_put_text(out, "WAIT");
    resp_put_text(out, "1");
    resp_put_text(out, "0");
}

static void acquire(struct load_lane *lane)
{
    struct load_link *link = lane->link;
    const struct session *s = link->session;
    resp_put_array(&link->out, 6);
    resp_put_text(&link->out, "SET");
    resp_put_string(&link->out, lane->name);
    resp_put_number_string(&link->out, s->value);
    resp_put_text(&link->out, "NX");
    resp_put_text(&link->out, "PX");
    resp_put_number_string(&link->out, span_to_ms(link->plan->ttl));
    /* Sending WAIT at once saves a round trip, but would slow each try that fails. */
    if (s->replicated && !link->plan->one_name)
        put_wait(&link->out);
    load_await(lane);
}

static void release(struct load_lane *lane)
{
    const struct session *s = lane->link->session;
    struct buffer *out = &lane->link->out;
    resp_put_array(out, 5);
    resp_put_text(out, "EVALSHA");
    resp_put_text(out, s->script_sha);
    resp_put_text(out, "1");
    resp_put_string(out, lane->name);
    resp_put_number_string(out, s->value);
    load_await(lane);
}

static bool on_reply(struct load_lane *lane, const struct resp_item *reply)
{
    struct load_link *link = lane->link;
    struct session *s = link->session;
    if (lane->token) {
        load_released(lane, reply->number == 1);
    } else if (reply->kind == RESP_NIL && link->plan->one_name) {
        acquire(lane); /* Redis has no queue, and any pause here would leave the lock idle. */
    } else if (reply->kind == RESP_STATUS && s->replicated) {
        if (link->plan->one_name)
            put_wait(&link->out);
        load_await(lane);
    } else if (reply->kind == RESP_STATUS || (reply->kind == RESP_INT && reply->number > 0)) {
        load_granted(lane, s->value);
    } else {
        return false;
    }
    return true;
}

static bool receive(struct load_link *link, struct bytes *in, struct error *err)
{
    struct session *s = link->session;
    struct resp_item reply;
    enum resp_result result = resp_take(in, &reply);
    if (result != RESP_OK)
        return result == RESP_INCOMPLETE || error_set(err, "the reply is not RESP");

    struct load_lane *lane = load_take_awaited(link);
    if (!lane && reply.kind == RESP_STRING && reply.text.size == sizeof s->script_sha - 1) {
        memcpy(s->script_sha, reply.text.data, reply.text.size);
        load_ready(link);
        return true;
    }
    return (lane && reply.kind != RESP_ERROR && on_reply(lane, &reply)) ||
           error_set(err, "unexpected reply '%s'", text_show(reply.text).text);
}

#define REDIS_CALLS                                                                   \
    .session_size = sizeof(struct session), .open = open_session, .acquire = acquire, \
    .release = release, .receive = receive

const struct load_protocol LOAD_REDIS = {.name = "redis", .pipelines = true, REDIS_CALLS};
const struct load_protocol LOAD_REDIS_WAIT = {.name = "redis-wait", REDIS_CALLS};
