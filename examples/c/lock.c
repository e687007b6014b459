/* Does some steps of work under a lock, and stops at once if the lock is lost.
 *
 *     cc lock.c $(pkg-config --cflags --libs baton) -o lock
 *     ./lock NAME STEPS */
#include <baton.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

static enum baton_status work(struct baton *baton, const char *name, long steps)
{
    int64_t token;
    struct baton_lock_options options = {.ttl_ms = 3000};
    enum baton_status status = baton_lock(baton, name, BATON_FOREVER, &options, &token);
    if (status != BATON_OK)
        return status;

    struct pollfd lost = {.events = POLLIN};
    status = baton_lost_fd(baton, token, &lost.fd);
    for (long step = 1; status == BATON_OK && step <= steps; step++) {
        printf("step %ld with token %" PRId64 "\n", step, token);
        fflush(stdout);
        poll(&lost, 1, 100); /* Your own descriptors would be polled beside it. */
        status = baton_lock_status(baton, token, NULL);
    }
    enum baton_status unlocked = baton_unlock(baton, token);
    return status != BATON_OK ? status : unlocked;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("Usage: lock NAME STEPS\n", stderr);
        return 64;
    }
    struct baton *baton;
    enum baton_status status = baton_open(NULL, &baton);
    if (status == BATON_OK)
        status = work(baton, argv[1], strtol(argv[2], NULL, 10));
    if (status != BATON_OK)
        fprintf(stderr, "%s\n", baton_error());
    baton_close(baton);
    return status != BATON_OK;
}
