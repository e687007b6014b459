/* One of several robots that share a corridor with room for one. Start one on each machine:
 *
 *     ./robot NAME TRIPS [URGENCY]
 *
 * A corridor cannot check a fencing token, and a robot that stops inside still blocks it. So a
 * robot enters only if its lease is sure to outlast the crossing, with no further renewal. Its log
 * is in the cluster's time, so the logs of all the robots can be merged. */
#include <baton.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum { CROSSING_MS = 100, MARGIN_MS = 1000, TTL_MS = 3000 };

static struct baton *baton;

static void require(enum baton_status status)
{
    if (status != BATON_OK) {
        fprintf(stderr, "staying outside: %s\n", baton_error());
        exit(1);
    }
}

static void report(const char *robot, const char *event)
{
    struct baton_time time;
    if (baton_now(baton, &time) == BATON_OK)
        printf("%" PRId64 " %s %s\n", time.now_ns, robot, event);
    else
        printf("? %s %s\n", robot, event);
    fflush(stdout);
}

static bool try_to_cross(const char *robot, int64_t urgency)
{
    struct baton_lock_options options = {.ttl_ms = TTL_MS, .weight = urgency, .label = robot};
    int64_t token, left_ms;
    require(baton_lock(baton, "corridor", BATON_FOREVER, &options, &token));
    report(robot, "has the corridor");
    bool safe =
        baton_lock_status(baton, token, &left_ms) == BATON_OK && left_ms > CROSSING_MS + MARGIN_MS;
    if (safe)
        poll(NULL, 0, CROSSING_MS); /* The motors would run here. */
    report(robot, safe ? "has crossed" : "stays outside");
    baton_unlock(baton, token); /* If this fails, the lease runs out by itself. */
    return safe;
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        fputs("Usage: robot NAME TRIPS [URGENCY]\n", stderr);
        return 64;
    }
    require(baton_open(NULL, &baton));
    require(baton_wait_past(baton, 0, 30000)); /* Until the nodes have agreed on a time. */
    for (long trips = strtol(argv[2], NULL, 10); trips > 0;)
        trips -= try_to_cross(argv[1], argc == 4 ? strtol(argv[3], NULL, 10) : 0);
    return baton_close(baton) != BATON_OK;
}
