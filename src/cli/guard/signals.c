#include "cli/guard/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "cli/cli.h"

static const int PASSED_ON[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

/* Otherwise a message for standard error could be sent to a server. These stand-ins cannot be read
 * or written either, and the command does not inherit them. */
static void fill_closed_streams(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
    }
}

void signals_open(struct signals *s)
{
    fill_closed_streams();
    *s = (struct signals){.ignoring_children = signal(SIGCHLD, SIG_DFL) == SIG_IGN};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(PASSED_ON); i++) {
        struct sigaction action;
        sigaction(PASSED_ON[i], NULL, &action);
        if (action.sa_handler != SIG_IGN)
            sigaddset(&set, PASSED_ON[i]);
    }
    s->fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (s->fd < 0)
        exit(cli_fail(EXIT_IO, "cannot watch for signals: %s", strerror(errno)));
    sigaddset(&set, SIGPIPE);
    sigprocmask(SIG_BLOCK, &set, &s->mask);
}

bool signals_take(struct signals *s, struct caught *caught)
{
    struct signalfd_siginfo info;
    if (read(s->fd, &info, sizeof info) != sizeof info)
        return false;
    caught->number = (int)info.ssi_signo;
    /* When a terminal hangs up, only the leader of its session is told. */
    caught->whole_group =
        info.ssi_code == SI_KERNEL && (caught->number != SIGHUP || getsid(0) != getpid());
    s->interrupted_at_terminal |= caught->whole_group && caught->number == SIGINT;
    s->told_to_quit |= signal_asks_to_stop(caught->number) && caught->number != SIGHUP;
    return true;
}

void signals_restore(const struct signals *s)
{
    if (s->ignoring_children)
        signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_SETMASK, &s->mask, NULL);
}

void signals_close(struct signals *s, int status)
{
    struct caught late;
    while (status == 128 + SIGINT && signals_take(s, &late))
        continue;
    close(s->fd);
    if (status != 128 + SIGINT || !s->interrupted_at_terminal)
        return;
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    raise(SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}

bool signal_asks_to_stop(int number)
{
    return number != SIGUSR1 && number != SIGUSR2;
}
