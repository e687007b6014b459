#include "daemon/time/receiver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "base/memory.h"
#include "gnss/refclock.h"
#include "os/clock.h"
#include "os/tcp.h"

/* Sooner than the service says "it gives no fix", which would hide the cause. */
enum { SILENCE_MS = 8000, LONGEST_LINE = 16384 };

struct receiver {
    uv_timer_t silence; /* Closing it frees the receiver. */
    uv_poll_t *poll;
    int fd; /* -1 once it has failed, or been closed. */
    bool is_gpsd;
    struct time_service *service;
    size_t index;
    struct refclock clock;
    size_t size;
    char text[LONGEST_LINE];
};

/* uv_close() takes the descriptor's number out of epoll, even after uv_poll_stop(). So it comes
 * first: later the number may be some client's. */
static void stop(struct receiver *r)
{
    if (r->fd < 0)
        return;
    net_close(r->poll);
    uv_timer_stop(&r->silence);
    close(r->fd);
    r->fd = -1;
}

/* The service closes us, and opens another in a while. */
static void fail(struct receiver *r, const char *why)
{
    stop(r);
    time_service_on_failure(r->service, r->index, why);
}

static void on_silence(uv_timer_t *timer)
{
    struct receiver *r = (struct receiver *)timer;
    fail(r, r->is_gpsd ? "gpsd reports nothing; does it have a receiver?"
                       : "no NMEA sentences arrive; is the speed right? Set it with ?baud=9600");
}

static void on_line(struct receiver *r, struct bytes line, struct refclock_arrival arrival)
{
    struct refclock_reading reading;
    enum refclock_result result =
        (r->is_gpsd ? refclock_on_gpsd : refclock_on_nmea)(&r->clock, line, arrival, &reading);
    if (result != REFCLOCK_NOISE)
        uv_timer_start(&r->silence, on_silence, SILENCE_MS, 0);
    if (result == REFCLOCK_BAD_DATE)
        fail(r, "its date is in the past; if that is the GPS week rollover, set the system clock "
                "to within a year, and it will be corrected");
    else if (result == REFCLOCK_READING)
        time_service_on_reference(r->service, r->index, reading.at,
                                  (struct utc_time){reading.utc.ns - reading.error.ns},
                                  (struct utc_time){reading.utc.ns + reading.error.ns});
}

static void read_lines(struct receiver *r)
{
    ssize_t count = read(r->fd, r->text + r->size, sizeof r->text - r->size);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        fail(r, r->is_gpsd ? "gpsd closed the connection" : "the device is gone");
        return;
    }
    struct refclock_arrival arrival = {os_now(), os_system_clock()};
    struct bytes rest = {r->text, r->size + (size_t)count};
    for (const char *end; r->fd >= 0 && (end = memchr(rest.data, '\n', rest.size));) {
        struct bytes line = {rest.data, (size_t)(end - rest.data)};
        on_line(r, line, arrival);
        rest = bytes_skip(rest, line.size + 1);
    }
    r->size = rest.size < sizeof r->text ? rest.size : 0;
    memmove(r->text, rest.data, r->size);
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct receiver *r = poll->data;
    if (status < 0) {
        fail(r, r->is_gpsd ? "cannot reach gpsd at that address" : "the device is gone");
    } else if (!(events & UV_WRITABLE)) {
        read_lines(r);
    } else if (send(r->fd, GPSD_WATCH, strlen(GPSD_WATCH), MSG_NOSIGNAL) < 0) {
        fail(r, strerror(errno));
    } else {
        uv_poll_start(poll, UV_READABLE, on_ready);
    }
}

/* Raw, and without what was waiting: that is of any age. */
static bool set_up_port(int fd, int baud, struct error *err)
{
    struct termios port;
    if (tcgetattr(fd, &port) != 0)
        return true; /* A named pipe. */
    cfmakeraw(&port);
    port.c_cflag |= CLOCAL | CREAD;
    if (baud && cfsetspeed(&port, (speed_t)baud) != 0)
        return error_set(err, "%d is not a standard baud rate", baud);
    return (tcsetattr(fd, TCSANOW, &port) == 0 && tcflush(fd, TCIFLUSH) == 0) ||
           error_set(err, "cannot set the port up: %s", strerror(errno));
}

static int open_device(const struct time_source *spec, struct error *err)
{
    int fd = open(spec->device, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        error_set(err, "cannot open it: %s%s", strerror(errno),
                  errno == EACCES ? "; serial ports usually need the dialout group" : "");
    } else if (!set_up_port(fd, spec->baud, err)) {
        close(fd);
        return -1;
    }
    return fd;
}

static int dial(const union socket_address *to, struct error *err)
{
    int fd = tcp_dial(to);
    if (fd < 0)
        error_set(err, "cannot reach gpsd: %s", strerror(errno));
    return fd;
}

struct receiver *receiver_open(uv_loop_t *loop, const struct time_source *spec,
                               const union socket_address *gpsd, struct time_service *service,
                               size_t index, struct error *err)
{
    int fd = gpsd ? dial(gpsd, err) : open_device(spec, err);
    if (fd < 0)
        return NULL;
    uv_poll_t *poll = mem_alloc(sizeof *poll);
    if (uv_poll_init(loop, poll, fd) != 0) {
        error_set(err, "it is not a serial port or a pipe; a recording cannot tell the time");
        close(fd);
        free(poll);
        return NULL;
    }
    struct receiver *r = poll->data = mem_alloc(sizeof *r);
    r->poll = poll;
    r->fd = fd;
    r->is_gpsd = gpsd != NULL;
    r->service = service;
    r->index = index;
    r->clock = (struct refclock){.offset = spec->offset,
                                 .error = spec->error,
                                 .earliest = {RELEASE_DATE_NS},
                                 .shares_system_clock = gpsd && socket_address_is_loopback(gpsd)};
    uv_timer_init(loop, &r->silence);
    uv_timer_start(&r->silence, on_silence, SILENCE_MS, 0);
    uv_poll_start(poll, gpsd ? UV_WRITABLE : UV_READABLE, on_ready);
    return r;
}

void receiver_close(struct receiver *r)
{
    if (!r)
        return;
    stop(r);
    net_close(r);
}
