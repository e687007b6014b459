/* The data directory: one file, `state`, replaced atomically off the event loop. */
#pragma once

#include <uv.h>

#include "base/bytes.h"
#include "base/error.h"

#define STATE_FILE "state"

/* `failure` is NULL if the image is on disk. */
typedef void saved_handler(void *context, const char *failure);

struct storage {
    int directory; /* Locked for as long as it is open. */
    uv_work_t work;
    struct bytes image;
    int result; /* An errno, or 0. */
    saved_handler *on_saved;
    void *context;
};

/* Makes the directory if need be, and locks it. `found` says whether it held an image. */
bool storage_open(struct storage *s, const char *path, struct buffer *image, bool *found,
                  struct error *err);
void storage_close(struct storage *s);

/* Blocks until it is on disk. */
bool storage_save_now(struct storage *s, struct bytes image, struct error *err);
/* One at a time. The image must last until `on_saved` is called. */
void storage_save(struct storage *s, uv_loop_t *loop, struct bytes image);
