#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "cluster/recovery.h"
#include "daemon/config.h"
#include "daemon/storage.h"
#include "os/clock.h"

enum { OPTION_DATA = 256, OPTION_CONFIG, OPTION_NAME, OPTION_TOKEN, OPTION_YES, OPTION_JSON };

static const char HELP[] =
    "Usage: baton recover [OPTIONS]\n"
    "\n"
    "Makes one stopped node a cluster of its own, when a majority of the nodes is gone for good.\n"
    "Run it on one survivor only, and make sure that no other old node runs again with its old\n"
    "data: two clusters would each grant the same locks. Without --yes it changes nothing.\n"
    "\n"
    "The cluster gets a new id, its tokens skip 2^40, and for its first minute it grants nothing,\n"
    "so that every earlier lease runs out. Then grow it again with 'baton members add'.\n"
    "\n"
    "      --data DIR           the node's directory\n"
    "      --config FILE        or find it as 'baton serve' does, from these\n"
    "      --name NAME\n"
    "      --above TOKEN        skip from this token, if it is later than any that the node knows\n"
    "      --yes                do it\n"
    "      --json               print the report as JSON\n"
    "\n"
    "Exit status: 0 recovered; 1 not recovered; 64 wrong usage.\n"
    "\n"
    "Examples:\n"
    "  baton recover --data /var/lib/baton          # shows what this survivor knows\n"
    "  baton recover --data /var/lib/baton --yes\n";

static const struct option OPTIONS[] = {
    {"data", required_argument, NULL, OPTION_DATA},
    {"config", required_argument, NULL, OPTION_CONFIG},
    {"name", required_argument, NULL, OPTION_NAME},
    {"above", required_argument, NULL, OPTION_TOKEN},
    {"yes", no_argument, NULL, OPTION_YES},
    {"json", no_argument, NULL, OPTION_JSON},
    {0},
};

struct arguments {
    const char *data, *config, *name;
    uint64_t token;
    bool yes, json;
};

static void read_arguments(int argc, char **argv, struct arguments *a)
{
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        a->data = option == OPTION_DATA ? optarg : a->data;
        a->config = option == OPTION_CONFIG ? optarg : a->config;
        a->name = option == OPTION_NAME ? optarg : a->name;
        a->yes |= option == OPTION_YES;
        a->json |= option == OPTION_JSON;
        if (option == OPTION_TOKEN)
            a->token = (uint64_t)cli_int("--above", optarg, 1, TOKEN_MAX);
    }
    if (optind < argc)
        cli_usage_error("'%s' is left over; name the directory with --data",
                        text_show_string(argv[optind]).text);
}

static void find_directory(const struct arguments *a, struct buffer *path)
{
    if (a->data) {
        buffer_printf(path, "%s", a->data);
        return;
    }
    struct config config;
    struct config_flag name = {CONFIG_KEYS, a->name};
    struct error err;
    while (strcmp(name.key->name, "name") != 0)
        name.key++;
    bool valid = config_load(&config, a->config, &name, a->name != NULL, &err);
    config_free(&config);
    if (!valid)
        cli_usage_error("%s", err.text);
    buffer_printf(path, "%s", config.data);
}

static bool load(struct storage *storage, const char *path, struct store *store, struct error *err)
{
    struct buffer image = {0};
    bool found = stat(path, &(struct stat){0}) == 0;
    bool loaded = !found || storage_open(storage, path, &image, &found, err);
    if (loaded && !found)
        loaded = error_set(err, "there is no node's data in %s; name a survivor's with --data",
                           text_show_string(path).text);
    if (loaded && !store_decode(store, buffer_bytes(&image), err))
        loaded = error_wrap(err, "cannot use %s/" STATE_FILE, text_show_string(path).text);
    buffer_free(&image);
    return loaded;
}

static void report(const struct arguments *a, const struct store *store, const struct roster *old)
{
    const struct decree *next = &store->base;
    uint64_t epoch = next->view.epoch - 1;
    node_set dropped = old->nodes & ~next->voters;
    if (a->json) {
        json_t *names = json_array();
        NODE_SET_EACH (slot, dropped)
            json_array_append_new(names, json_string(old->names[slot]));
        cli_print_json(json_pack("{sb ss sI so sI si}", "recovered", a->yes, "node", store->name,
                                 "epoch", (json_int_t)epoch, "dropped", names, "tokens_above",
                                 (json_int_t)next->token_last, "quarantine_ms",
                                 CEILING_MAX_S * 1000));
        return;
    }
    printf("survivor     %s, whose last view is %" PRIu64 "\n", store->name, epoch);
    printf("dropped      %s\n", dropped ? roster_list(old, dropped).text : "none");
    printf("tokens       above %" PRIu64 "\n", next->token_last);
    printf("quarantine   %ds from its start\n", CEILING_MAX_S);
    if (a->yes)
        printf("\nRecovered. Start %s as before, and add nodes with 'baton members add'.\n",
               store->name);
}

static bool recover(const struct arguments *a, struct storage *storage, struct store *store,
                    struct error *err)
{
    if (a->name && strcmp(a->name, store->name) != 0)
        return error_set(err, "the directory belongs to node %s; correct --name or --data",
                         store->name);
    struct roster old = store->base.roster;
    uint64_t cluster_id;
    os_random(&cluster_id, sizeof cluster_id);
    if (!recovery_apply(store, cluster_id | 1, a->token, err) ||
        (a->yes && !storage_save_now(storage, store_encode(store), err)))
        return false;
    report(a, store, &old);
    return a->yes || error_set(err, "nothing was changed; if the dropped nodes will never run "
                                    "again with their data, repeat this with --yes");
}

int recover_main(int argc, char **argv)
{
    struct arguments a = {0};
    struct buffer path = {0};
    read_arguments(argc, argv, &a);
    find_directory(&a, &path);

    struct storage storage = {.directory = -1};
    struct store store = {0};
    struct error err;
    bool done = load(&storage, path.data, &store, &err) && recover(&a, &storage, &store, &err);
    store_free(&store);
    storage_close(&storage);
    buffer_free(&path);
    fflush(stdout);
    return done ? 0 : cli_fail(EXIT_FAILURE, "%s", err.text);
}
