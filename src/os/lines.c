#include "os/lines.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/memory.h"
#include "base/text.h"

enum { CHUNK = 64 * 1024 };

struct lines {
    gzFile file;
    struct shown name;
    off_t file_size; /* 0 for a pipe. */
    long number;
    char ending; /* 0 until the first chunk has been seen. */
    bool drained, cut_short;
    size_t start, end; /* The part of `text` not yet handed out. */
    char text[LINES_MAX_LENGTH + CHUNK + 1];
};

struct lines *lines_open(const char *path, struct error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    struct shown name = text_show_string(is_stdin ? "standard input" : path);
    int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_set(err, "cannot open %s: %s", name.text, strerror(errno));
        return NULL;
    }
    struct lines *l = mem_alloc(sizeof *l);
    struct stat info;
    if (fstat(fd, &info) == 0 && S_ISREG(info.st_mode))
        l->file_size = info.st_size;
    l->name = name;
    l->file = gzdopen(fd, "rb");
    BATON_ASSERT(l->file);
    return l;
}

void lines_close(struct lines *l)
{
    if (l)
        gzclose(l->file);
    free(l);
}

static bool starts_with(const struct lines *l, const char *mark)
{
    return l->end >= strlen(mark) && memcmp(l->text, mark, strlen(mark)) == 0;
}

static bool look_at_start(struct lines *l, struct error *err)
{
    if (starts_with(l, "\xff\xfe") || starts_with(l, "\xfe\xff"))
        return error_set(err, "%s is UTF-16 text; save it as UTF-8", l->name.text);
    if (starts_with(l, "\x1f\x9d"))
        return error_set(err, "%s is a .Z file; unpack it with 'gzip -d'", l->name.text);
    if (starts_with(l, "PK\3\4"))
        return error_set(err, "%s is a zip archive or a workbook, not text", l->name.text);
    if (starts_with(l, "\xef\xbb\xbf"))
        l->start = 3;
    l->ending = !memchr(l->text, '\n', l->end) && memchr(l->text, '\r', l->end) ? '\r' : '\n';
    return true;
}

static bool refill(struct lines *l, struct error *err)
{
    l->end -= l->start;
    memmove(l->text, l->text + l->start, l->end);
    l->start = 0;
    int count = gzread(l->file, l->text + l->end, CHUNK);
    if (count > 0) {
        l->end += (size_t)count;
        return l->ending || look_at_start(l, err);
    }
    int code;
    gzerror(l->file, &code);
    if (code == Z_ERRNO)
        return error_set(err, "cannot read %s: %s", l->name.text, strerror(errno));
    l->cut_short = code == Z_BUF_ERROR;
    if (code != Z_OK)
        return error_set(err, "%s:%ld: the gzip data is %s", l->name.text, l->number + 1,
                         l->cut_short ? "cut short" : "damaged");
    l->drained = true;
    return true;
}

enum read_result lines_next(struct lines *l, struct bytes *line, struct error *err)
{
    char *stop;
    while (!(stop = memchr(l->text + l->start, l->ending, l->end - l->start)) && !l->drained &&
           l->end - l->start <= LINES_MAX_LENGTH)
        if (!refill(l, err))
            return READ_FAILED;
    if (l->start == l->end)
        return READ_END;

    char *text = l->text + l->start;
    size_t size = stop ? (size_t)(stop - text) : l->end - l->start;
    l->number++;
    if (size > LINES_MAX_LENGTH) {
        error_set(err, "%s:%ld: the line is longer than %d KiB; is this a text file?", l->name.text,
                  l->number, LINES_MAX_LENGTH / 1024);
        return READ_FAILED;
    }
    l->start += size + (stop != NULL);
    while (size > 0 && text[size - 1] == '\r')
        size--;
    text[size] = '\0';
    *line = (struct bytes){text, size};
    return READ_OK;
}

long lines_number(const struct lines *l)
{
    return l->number;
}

bool lines_cut_short(const struct lines *l)
{
    return l->cut_short;
}

const char *lines_name(const struct lines *l)
{
    return l->name.text;
}

double lines_progress(const struct lines *l)
{
    return l->file_size > 0 ? (double)gzoffset(l->file) / (double)l->file_size : -1;
}
