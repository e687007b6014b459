/* Two timings for time_bench.py.
 *
 *   bench_time page FILE       ns for each reading of the page, and of clock_gettime()
 *   bench_time ntp PORT MS     NTP replies a second from 127.0.0.1:PORT */
#include <arpa/inet.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "client/page_reader.h"
#include "os/clock.h"
#include "time/ntp/packet.h"

enum { READINGS = 1000000, ROUNDS = 15, BATCH = 32, WINDOW = 128, LOST_AFTER_MS = 20 };

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int time_page(const char *path)
{
    struct error err;
    struct page_reader *page = page_reader_open(path, 0, &err);
    if (!page)
        return fprintf(stderr, "%s\n", err.text) > 0;
    int64_t page_ns = INT64_MAX, clock_ns = INT64_MAX, failures = 0;
    for (int round = 0; round < ROUNDS; round++) {
        struct time_reading reading;
        struct timespec now;
        struct mono_time start = os_now();
        for (int i = 0; i < READINGS; i++)
            failures += page_reader_now(page, &reading) == REFERENCE_NONE;
        struct mono_time middle = os_now();
        for (int i = 0; i < READINGS; i++)
            failures += clock_gettime(CLOCK_REALTIME, &now) != 0;
        page_ns = least(page_ns, mono_since(middle, start).ns);
        clock_ns = least(clock_ns, mono_since(os_now(), middle).ns);
    }
    page_reader_close(page);
    printf("%.1f %.1f\n", (double)page_ns / READINGS, (double)clock_ns / READINGS);
    return failures > 0;
}

/* Returns how many came, and adds to `good` those that carry a time. */
static int take_replies(int fd, int64_t *good)
{
    char data[WINDOW][NTP_HEADER_SIZE];
    struct iovec parts[WINDOW];
    struct mmsghdr messages[WINDOW];
    for (int i = 0; i < WINDOW; i++) {
        parts[i] = (struct iovec){data[i], sizeof data[i]};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &parts[i], .msg_iovlen = 1};
    }
    int count = recvmmsg(fd, messages, WINDOW, MSG_DONTWAIT, NULL);
    for (int i = 0; i < count; i++) {
        struct ntp_header h;
        *good += ntp_header_read((struct bytes){data[i], messages[i].msg_len}, &h) &&
                 h.mode == NTP_SERVER && h.stratum > 0;
    }
    return count > 0 ? count : 0;
}

/* The kernel cuts each write into packets, and this never sleeps while replies are due. So the
 * server is what limits the rate, and it does not pay for waking its client. */
static int time_ntp(uint16_t port, struct span duration)
{
    struct sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&to, sizeof to) != 0 ||
        setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){NTP_HEADER_SIZE}, sizeof(int)) != 0) {
        perror("socket");
        return 1;
    }
    char requests[BATCH][NTP_HEADER_SIZE];
    struct ntp_packet request;
    ntp_header_write(&request,
                     &(struct ntp_header){.version = NTP_VERSION, .mode = NTP_CLIENT, .sent = 1});
    for (int i = 0; i < BATCH; i++)
        memcpy(requests[i], request.data, NTP_HEADER_SIZE);

    int64_t good = 0;
    struct mono_time start = os_now(), heard = start, now;
    for (int waiting = 0; mono_since(now = os_now(), start).ns < duration.ns;) {
        while (waiting + BATCH <= WINDOW && send(fd, requests, sizeof requests, 0) > 0)
            waiting += BATCH;
        for (struct mono_time until = mono_add(now, (struct span){30 * NS_PER_US});
             mono_before(os_now(), until);)
            continue; /* Polling the socket would contend for its lock. */
        int count = take_replies(fd, &good);
        bool lost = mono_since(now, heard).ns > LOST_AFTER_MS * NS_PER_MS;
        waiting = lost ? 0 : waiting - count;
        heard = lost || count > 0 ? now : heard;
    }
    printf("%.0f\n", (double)good * 1e9 / (double)duration.ns);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "page") == 0)
        return time_page(argv[2]);
    if (argc == 4 && strcmp(argv[1], "ntp") == 0)
        return time_ntp((uint16_t)strtol(argv[2], NULL, 10), span_ms(strtol(argv[3], NULL, 10)));
    fputs("Usage: bench_time page FILE | ntp PORT MS\n", stderr);
    return 64;
}
