/* A program that uses libbaton as any other would. tests/system/test_library.py runs one scenario
 * at a time, against a real cluster, and they take turns through lines on their pipes. */
#pragma once

#include <baton.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == BATON_OK)
/* The call fails with that status, and its message has those words. */
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(baton_error(), words))

static inline void check(bool passed, const char *condition, const char *file, int line)
{
    if (passed)
        return;
    fprintf(stderr, "%s:%d: expected %s\nbaton_error(): %s\n", file, line, condition,
            baton_error());
    _Exit(1);
}

typedef void scenario(struct baton *b);
scenario threads_share_a_handle, many_locks_are_renewed, loss_is_reported, slow_callback,
    pause_ends_lock;
scenario lock_survives, modes, deadlock, cancel, election, single_steps, closing, forking;
scenario misuse, no_memory, tell_time, logical_clocks, try_lock;

void say(const char *line);
/* Says `line`, and waits for the test to answer. */
void take_turns(const char *line);
void sleep_ms(int ms);
bool is_readable(int fd, int within_ms);
bool is_free(struct baton *b, const char *name);
