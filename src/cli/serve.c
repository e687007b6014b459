#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "daemon/daemon.h"

enum { OPTION_CONFIG = 256, OPTION_CHECK, OPTION_EXPLICIT, OPTION_FIRST_KEY };

static void write_help(struct buffer *help)
{
    buffer_printf(help, "Usage: baton serve [--config FILE] [--KEY VALUE]...\n\n"
                        "Runs one node in the foreground. With no options it is a one-node cluster "
                        "on 127.0.0.1:7420.\nEach key is also a 'key = value' line of the config "
                        "file; a flag wins over the file.\n\n");
    for (size_t i = 0; i < CONFIG_KEY_COUNT; i++) {
        const struct config_key *key = &CONFIG_KEYS[i];
        buffer_printf(help, "  --%s %-*s %s\n", key->name, 24 - (int)strlen(key->name), key->value,
                      key->help);
    }
    buffer_printf(help,
                  "  --config FILE               read keys from FILE\n"
                  "  --check                     only check the settings\n"
                  "  --explicit                  exit 78 unless data, and node or join, are set\n\n"
                  "Examples:\n"
                  "  baton serve\n"
                  "  baton serve --name a --node a=127.0.0.1:7421 --node b=127.0.0.1:7422 \\\n"
                  "      --node c=127.0.0.1:7423\n");
}

struct arguments {
    const char *path;
    bool check, explicit;
    struct config_flag *flags;
    size_t flag_count;
    struct buffer help;
};

static void read_arguments(int argc, char **argv, struct arguments *a)
{
    struct option options[CONFIG_KEYS_MAX + 4] = {
        {"config", required_argument, NULL, OPTION_CONFIG},
        {"check", no_argument, NULL, OPTION_CHECK},
        {"explicit", no_argument, NULL, OPTION_EXPLICIT},
    };
    for (size_t i = 0; i < CONFIG_KEY_COUNT; i++)
        options[3 + i] = (struct option){CONFIG_KEYS[i].name, required_argument, NULL,
                                         OPTION_FIRST_KEY + (int)i};
    write_help(&a->help);
    a->flags = mem_alloc((size_t)argc * sizeof *a->flags);
    for (int option; (option = cli_next_option(argc, argv, "", options, a->help.data)) != -1;) {
        if (option == OPTION_CONFIG)
            a->path = optarg;
        else if (option == OPTION_CHECK)
            a->check = true;
        else if (option == OPTION_EXPLICIT)
            a->explicit = true;
        else
            a->flags[a->flag_count++] =
                (struct config_flag){&CONFIG_KEYS[option - OPTION_FIRST_KEY], optarg};
    }
    if (optind < argc)
        cli_usage_error("unexpected '%s'; settings are given as --KEY VALUE",
                        text_show_string(argv[optind]).text);
}

int serve_main(int argc, char **argv)
{
    struct arguments a = {0};
    struct config config;
    struct error err;
    read_arguments(argc, argv, &a);
    bool valid =
        config_load(&config, a.path, a.flags, a.flag_count, &err) && daemon_check(&config, &err);
    free(a.flags);
    buffer_free(&a.help);
    const char *unset = valid && a.explicit ? config.guessed : NULL;
    bool served = valid && !unset && (a.check || daemon_run(&config, &err));
    config_free(&config);
    if (!valid)
        cli_usage_error("%s", err.text);
    if (unset)
        return cli_fail(EXIT_NOT_CONFIGURED,
                        "not configured yet: set %s in %s, so that this machine does not become a "
                        "cluster of its own",
                        unset, a.path ? text_show_string(a.path).text : "the flags");
    if (a.check)
        return puts("The settings are valid.") < 0;
    return served ? 0 : cli_fail(EXIT_FAILURE, "%s", err.text);
}
