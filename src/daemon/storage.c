#include "daemon/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/list.h"
#include "base/memory.h"
#include "base/text.h"
#include "cluster/store.h"

#define NEXT_FILE STATE_FILE ".new"

/* Enters `name`, making it first if need be. Closes `parent`. */
static int enter(int parent, const char *name)
{
    /* A directory that vanished in a power cut would take this node's votes with it. */
    bool made = mkdirat(parent, name, 0700) == 0;
    int child =
        made || errno == EEXIST ? openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    int cause = errno, readable = made ? openat(parent, ".", O_RDONLY | O_CLOEXEC) : -1;
    if (readable >= 0) {
        fsync(readable);
        close(readable);
    }
    close(parent);
    errno = cause;
    return child;
}

static int open_directory(const char *path)
{
    char *copy = mem_strdup(path), *rest;
    int at = open(path[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    for (char *name = strtok_r(copy, "/", &rest); name && at >= 0;
         name = strtok_r(NULL, "/", &rest))
        at = enter(at, name);
    free(copy);
    if (at < 0)
        return -1;
    close(at);
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Returns an errno, or 0. */
static int read_state(int directory, struct buffer *image)
{
    int fd = openat(directory, STATE_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    ssize_t count;
    while ((count = read(fd, buffer_reserve(image, BUFSIZ), BUFSIZ)) > 0 &&
           image->size < STORE_BYTES_MAX)
        image->size += (size_t)count;
    int cause = count < 0 ? errno : count > 0 ? EFBIG : 0;
    close(fd);
    return cause;
}

bool storage_open(struct storage *s, const char *path, struct buffer *image, bool *found,
                  struct error *err)
{
    struct shown shown = text_show_string(path);
    s->directory = open_directory(path);
    if (s->directory < 0 || faccessat(s->directory, ".", W_OK, AT_EACCESS) != 0)
        return error_set(err, "cannot use %s as the data directory: %s; choose another with --data",
                         shown.text, strerror(errno));
    if (flock(s->directory, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK
                   ? error_set(err,
                               "the data directory %s is in use by another baton; stop that "
                               "one, or give this node its own with --data",
                               shown.text)
                   : error_set(err, "cannot lock %s: %s", shown.text, strerror(errno));
    int cause = read_state(s->directory, image);
    *found = cause != ENOENT;
    return cause == 0 || !*found ||
           error_set(err, "cannot read %s/" STATE_FILE ": %s", shown.text, strerror(cause));
}

void storage_close(struct storage *s)
{
    if (s->directory >= 0)
        close(s->directory);
}

static bool write_all(int fd, struct bytes data)
{
    while (data.size > 0) {
        ssize_t count = write(fd, data.data, data.size);
        if (count < 0)
            return false;
        data = bytes_skip(data, (size_t)count);
    }
    return true;
}

/* A file that 'sudo baton recover' wrote must still be readable by the node's own user. */
static bool give_to_owner(int fd, int directory)
{
    struct stat old;
    return fstatat(directory, STATE_FILE, &old, 0) != 0 || old.st_uid == geteuid() ||
           fchown(fd, old.st_uid, old.st_gid) == 0 || errno == EPERM;
}

/* After a failed fsync the kernel may have dropped the data, so each try writes a new file. */
static void write_state(uv_work_t *work)
{
    struct storage *s = CONTAINER_OF(work, struct storage, work);
    unlinkat(s->directory, NEXT_FILE, 0);
    int fd = openat(s->directory, NEXT_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool saved = fd >= 0 && give_to_owner(fd, s->directory) && write_all(fd, s->image) &&
                 fsync(fd) == 0 &&
                 renameat(s->directory, NEXT_FILE, s->directory, STATE_FILE) == 0 &&
                 fsync(s->directory) == 0;
    s->result = saved ? 0 : errno;
    if (fd >= 0)
        close(fd);
}

bool storage_save_now(struct storage *s, struct bytes image, struct error *err)
{
    s->image = image;
    write_state(&s->work);
    return !s->result ||
           error_set(err, "cannot write to the data directory: %s", strerror(s->result));
}

static void on_written(uv_work_t *work, int status)
{
    struct storage *s = CONTAINER_OF(work, struct storage, work);
    BATON_ASSERT(status == 0);
    s->on_saved(s->context, s->result ? strerror(s->result) : NULL);
}

void storage_save(struct storage *s, uv_loop_t *loop, struct bytes image)
{
    s->image = image;
    int status = uv_queue_work(loop, &s->work, write_state, on_written);
    BATON_ASSERT(status == 0);
}
