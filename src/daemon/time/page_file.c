#include "daemon/time/page_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "os/clock.h"

struct page_file {
    struct buffer path;
    int fd; /* Locked for as long as we write. */
    struct time_page *page;
    struct time_clock clock;
};

static void name_usual_place(struct buffer *path, uint16_t port)
{
    const char *own = getenv("XDG_RUNTIME_DIR");
    if (geteuid() != 0 && own && own[0] == '/')
        buffer_printf(path, "%s/baton", own);
    else
        buffer_printf(path, TIME_PAGE_DIRECTORY);
    if (mkdir(path->data, 0755) == 0)
        chmod(path->data, 0755);
    buffer_printf(path, "/" TIME_PAGE_NAME, port);
}

static bool may_replace(const char *path, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return errno == ENOENT || error_set(err, "%s", strerror(errno));
    char magic[sizeof TIME_PAGE_MAGIC] = "";
    struct stat file;
    bool is_ours = fstat(fd, &file) == 0 && S_ISREG(file.st_mode) &&
                   (file.st_size == 0 || (read(fd, magic, sizeof magic) > 0 &&
                                          memcmp(magic, TIME_PAGE_MAGIC, sizeof magic) == 0));
    bool is_free = flock(fd, LOCK_SH | LOCK_NB) == 0;
    close(fd);
    if (!is_ours)
        return error_set(err, "it exists, and is not a time page");
    return is_free || error_set(err, "another daemon writes it; give this one its own time-page");
}

/* A new file takes the old one's name. Changing the old one could crash those who have it mapped.
 */
static bool create(struct page_file *p, struct error *err)
{
    struct time_page first = {.magic = TIME_PAGE_MAGIC, .version = TIME_PAGE_VERSION};
    uint64_t sequence;
    os_random(&sequence, sizeof sequence);
    atomic_init(&first.sequence, sequence << 1); /* A reader may change pages in mid-read. */
    if (!os_boot_id(first.boot_id, err))
        return false;

    struct buffer draft = {0};
    buffer_printf(&draft, "%s.XXXXXX", p->path.data);
    p->fd = mkostemp(draft.data, O_CLOEXEC);
    bool ok = p->fd >= 0 && flock(p->fd, LOCK_EX) == 0 && fchmod(p->fd, 0644) == 0 &&
              write(p->fd, &first, sizeof first) == sizeof first &&
              (p->page = mmap(NULL, sizeof first, PROT_READ | PROT_WRITE, MAP_SHARED, p->fd, 0)) !=
                  MAP_FAILED &&
              rename(draft.data, p->path.data) == 0;
    if (!ok)
        error_set(err, "%s", strerror(errno));
    if (!ok && p->fd >= 0)
        unlink(draft.data);
    buffer_free(&draft);
    return ok;
}

static void release(struct page_file *p)
{
    if (p->page != MAP_FAILED)
        munmap(p->page, sizeof *p->page);
    if (p->fd >= 0)
        close(p->fd);
    buffer_free(&p->path);
    free(p);
}

struct page_file *page_file_open(const char *path, uint16_t port, struct error *err)
{
    struct page_file *p = mem_alloc(sizeof *p);
    *p = (struct page_file){.fd = -1, .page = MAP_FAILED};
    if (path)
        buffer_printf(&p->path, "%s", path);
    else
        name_usual_place(&p->path, port);
    if (may_replace(p->path.data, err) && create(p, err))
        return p;
    error_wrap(err, "cannot make the time page %s", text_show_string(p->path.data).text);
    release(p);
    return NULL;
}

void page_file_close(struct page_file *p)
{
    unlink(p->path.data);
    release(p);
}

void page_file_remove(uint16_t port)
{
    struct buffer path = {0};
    name_usual_place(&path, port);
    if (may_replace(path.data, &(struct error){0}))
        unlink(path.data);
    buffer_free(&path);
}

void page_file_publish(struct page_file *p, const struct time_target *target)
{
    time_page_begin_write(p->page);
    time_clock_follow(&p->clock, os_now(), target);
    time_page_end_write(p->page, &p->clock);
}
