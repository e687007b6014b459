#include <stdatomic.h>
#include <sys/eventfd.h>

#include "driver.h"

enum { PATIENCE_MS = 20000 };

struct report {
    struct baton *handle;
    int told_fd;
    _Atomic int64_t token;
    atomic_int calls;
    atomic_bool returned;
};

static void note_loss(void *context, int64_t token, const char *why)
{
    struct report *r = context;
    FAILS(baton_close(r->handle), BATON_MISUSE, "callback");
    say(why);
    r->token = token;
    r->calls++;
    eventfd_write(r->told_fd, 1);
}

/* The test takes the lock away, one way or another. */
void loss_is_reported(struct baton *b)
{
    struct report r = {.handle = b, .told_fd = eventfd(0, 0)};
    struct baton_lock_options options = {.ttl_ms = 2000, .on_lost = note_loss, .context = &r};
    int64_t token, left_ms;
    int lost;
    OK(baton_lock(b, "x", 0, &options, &token));
    OK(baton_lost_fd(b, token, &lost));
    CHECK(!is_readable(lost, 0));
    take_turns("held");

    CHECK(is_readable(lost, PATIENCE_MS));
    FAILS(baton_lock_status(b, token, &left_ms), BATON_LOST, "lost");
    CHECK(left_ms > 0); /* There is time in which to stop. */
    CHECK(is_readable(r.told_fd, PATIENCE_MS));
    FAILS(baton_unlock(b, token), BATON_LOST, "lost");
    CHECK(r.calls == 1 && r.token == token);
}

static void dawdle(void *context, int64_t token, const char *why)
{
    struct report *r = context;
    CHECK(strstr(why, "revoked") != NULL);
    CHECK(baton_unlock(r->handle, token) == BATON_LOST);
    eventfd_write(r->told_fd, 1);
    sleep_ms(2200);
    r->returned = true;
}

void slow_callback(struct baton *b)
{
    struct report r = {.handle = b, .told_fd = eventfd(0, 0)};
    struct baton_lock_options options = {.ttl_ms = 2000, .on_lost = dawdle, .context = &r};
    int64_t kept, taken;
    OK(baton_lock(b, "kept", 0, &options, &kept));
    OK(baton_lock(b, "taken", 0, &options, &taken));
    OK(baton_revoke(b, "taken", NULL));
    CHECK(is_readable(r.told_fd, PATIENCE_MS));
    FAILS(baton_unlock(b, taken), BATON_MISUSE, "unlocked before");
    CHECK(r.returned);
    OK(baton_unlock(b, kept));
}

/* The test stops this process, and answers before it lets it go on. */
void pause_ends_lock(struct baton *b)
{
    int64_t token, left_ms;
    int lost;
    OK(baton_lock(b, "x", 0, &(struct baton_lock_options){.ttl_ms = 1000}, &token));
    take_turns("held");
    FAILS(baton_lock_status(b, token, &left_ms), BATON_LOST, "lost");
    CHECK(left_ms == 0);
    OK(baton_lost_fd(b, token, &lost));
    CHECK(is_readable(lost, 0));
}
