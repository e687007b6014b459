#include "cli/wrapper.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/guard/descendants.h"

static void use_shell(struct wrapper *w, char *script)
{
    char *shell = getenv("SHELL");
    w->shell_command[0] = shell && *shell ? shell : "/bin/sh";
    w->shell_command[1] = "-c";
    w->shell_command[2] = script;
    w->job.argv = w->shell_command;
}

/* Stops at an operand, or after "--". Returns whether more options may follow. */
static bool read_options(int argc, char **argv, struct wrapper *w,
                         const struct wrapper_syntax *syntax)
{
    for (;;) {
        int before = optind;
        int option = cli_next_option(argc, argv, syntax->letters, syntax->options, syntax->help);
        if (option == -1)
            return optind == before;
        if (option == 'c') {
            use_shell(w, optarg);
        } else if (option == 'o') {
            w->job.let_go = true;
        } else if (option == OPTION_ABORT_ON_DEADLOCK) {
            w->job.aborts_on_deadlock = true;
        } else if (option == OPTION_MAX_RUN) {
            w->job.max_run = cli_span("--max-run", optarg);
            if (w->job.max_run.ns == 0)
                cli_usage_error("--max-run must be more than 0; leave it out for no limit");
        } else {
            contender_option(&w->contender, option);
        }
    }
}

static void read_arguments(int argc, char **argv, struct wrapper *w,
                           const struct wrapper_syntax *syntax)
{
    *w = (struct wrapper){.job = {.group = getpgrp(),
                                  .max_run = SPAN_FOREVER,
                                  .arguments_end = strchr(argv[argc - 1], 0) + 1}};
    contender_init(&w->contender);
    bool more = read_options(argc, argv, w, syntax);
    w->contender.request.name = remote_lock_name(argv[optind]);
    optind++;
    if (more)
        read_options(argc, argv, w, syntax);
    else if (optind < argc && strcmp(argv[optind], "--") == 0)
        optind++;

    if (w->job.argv && optind < argc)
        cli_usage_error("-c takes the whole command as one argument, so '%s' is left over; put "
                        "the command in quotes",
                        text_show_string(argv[optind]).text);
    if (!w->job.argv && optind == argc)
        cli_usage_error("give a command to run after the lock's name; 'baton acquire' takes a "
                        "lock without one");
    if (!w->job.argv)
        w->job.argv = argv + optind;
}

/* Never an argument or an assignment, which may hold a secret. */
static struct bytes program_name(const struct wrapper *w)
{
    struct bytes path = bytes_of(w->job.argv[0]);
    if (w->job.argv == w->shell_command) {
        const char *script = w->shell_command[2] + strspn(w->shell_command[2], " \t\n");
        size_t size = strcspn(script, " \t\n;&|<>()=$`'\"\\#{");
        if (size > 0 && strchr(" \t\n;&|", script[size]))
            path = (struct bytes){script, size};
    }
    const char *slash = memrchr(path.data, '/', path.size);
    struct bytes name = bytes_skip(path, slash ? (size_t)(slash + 1 - path.data) : 0);
    return (struct bytes){name.data, name.size < LOCK_LABEL_MAX ? name.size : LOCK_LABEL_MAX};
}

void wrapper_open(struct wrapper *w, int argc, char **argv, const struct wrapper_syntax *syntax)
{
    read_arguments(argc, argv, w, syntax);
    if (!w->contender.request.label.data)
        w->contender.request.label = program_name(w);
    struct error err;
    if (!descendants_adopt(&err))
        exit(cli_fail(EXIT_CANNOT_RUN, "%s", err.text));
    contender_open(&w->contender);
}
