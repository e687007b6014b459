#pragma once

#include <pthread.h>

/* pthread_create(), for a thread that must not be handed signals that are meant for the program. */
int os_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);
