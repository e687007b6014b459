/* A handle lends each call a client of its own, on the caller's thread. So a call wakes no other
 * thread, and one that waits holds up nobody. */
#pragma once

#include <pthread.h>

#include "client/page_reader.h"
#include "library/failure.h"
#include "library/holdings.h"

enum { IDLE_CLIENTS_MAX = 64, CLUSTER_ID_MAX = 64 };

struct baton {
    struct client_settings settings;
    char host[HOST_NAME_MAX + 1];
    pid_t pid;
    unsigned forks; /* How many had led to the process that opened it. */

    enum { PAGE_NEVER, PAGE_IF_THERE, PAGE_ONLY } page_use;
    char *page_path;
    struct page_reader *_Atomic page;

    pthread_mutex_t mutex; /* For all that follows. Never held while waiting for the cluster. */
    size_t calls;          /* In progress. */
    struct client *idle[IDLE_CLIENTS_MAX];
    size_t idle_count;
    /* The first cluster to answer. In another, a token of ours could be somebody else's. */
    char cluster[CLUSTER_ID_MAX + 1];
    struct holdings holdings;
};

/* Every call on a handle lies between these two, unless the first fails. The second returns
 * `status`. Meanwhile the handle cannot be closed, nor the thread cancelled. */
enum baton_status handle_enter(struct baton *b);
enum baton_status handle_leave(struct baton *b, enum baton_status status);

typedef enum client_result handle_work(struct client *c, void *argument);

/* Runs `work` with a client, inside failure_contain(). */
enum baton_status handle_run(struct baton *b, handle_work *work, void *argument);
/* All three in a row. */
enum baton_status handle_call(struct baton *b, handle_work *work, void *argument);

/* These fail with BATON_MISUSE. */
enum baton_status argument_name(const char *name, struct bytes *out);
enum baton_status argument_wait(int64_t wait_ms, struct span *out);
enum baton_status argument_cancel_fd(int fd, struct interrupt *out);
