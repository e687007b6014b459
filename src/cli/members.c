#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/remote.h"
#include "cluster/membership.h"
#include "os/clock.h"
#include "wire/resp.h"

enum { PATIENCE_MS = 7000 };

static const char HELP[] =
    "Usage: baton members [OPTIONS]\n"
    "       baton members [OPTIONS] add NAME=HOST:PORT...\n"
    "       baton members [OPTIONS] remove NAME...\n"
    "\n"
    "Lists the nodes of a running cluster, or changes them. Held locks are kept. A node that is\n"
    "added votes only once it has been started and has caught up. A node that is removed stops.\n"
    "A change needs the cluster's key or a node's certificate, if the cluster uses them.\n"
    "\n"
    "      --json               print the nodes as JSON\n" HELP_SERVERS "\n"
    "Exit status: 0 done; 1 refused; 64 wrong usage; 69 no majority, and the change\n"
    "may or may not be made; 77 not authorised.\n"
    "\n"
    "Examples:\n"
    "  baton members add d=10.0.0.4:7420\n"
    "  baton serve --name d --listen 10.0.0.4:7420 --join 10.0.0.1:7420 --key baton.key  # on d\n"
    "  baton members remove c && baton members add c=10.0.0.3:7420   # c has lost its disk\n";

static const struct option OPTIONS[] = {
    {"servers", required_argument, NULL, OPTION_SERVERS},
    {"json", no_argument, NULL, OPTION_JSON},
    {0},
};

/* Returns an exit status. */
static int ask(struct client *c, const struct bytes *words, size_t count, json_t **answer)
{
    struct reply reply;
    client_begin(c, &(struct call){.words = words,
                                   .word_count = count,
                                   .deadline = mono_add(os_now(), span_ms(PATIENCE_MS)),
                                   .acquires = true});
    enum client_result result = client_await(c, NO_INTERRUPT, &reply);
    *answer = result == CLIENT_OK ? remote_json(reply.value) : NULL;
    if (result == CLIENT_REFUSED)
        return cli_fail(EXIT_FAILURE, "%s", client_error(c));
    int status = result == CLIENT_OK ? 0 : remote_fail(c, result);
    if (result == CLIENT_UNAVAILABLE && client_has_contact(c))
        cli_say("if a majority of the nodes is gone for good, see 'baton recover --help'");
    return status;
}

static const char *text_of(const json_t *node, const char *key)
{
    const char *text = json_string_value(json_object_get(node, key));
    return text ? text : "";
}

static int column_width(const json_t *nodes, const char *key)
{
    size_t width = strlen(key), i;
    const json_t *node;
    json_array_foreach(nodes, i, node)
    {
        size_t size = strlen(text_show_string(text_of(node, key)).text);
        width = size > width ? size : width;
    }
    return (int)width;
}

static void print_table(const json_t *nodes)
{
    int name_width = column_width(nodes, "name"), address_width = column_width(nodes, "address");
    printf("%-*s  %-*s  ROLE\n", name_width, "NAME", address_width, "ADDRESS");
    size_t i;
    const json_t *node;
    json_array_foreach(nodes, i, node)
        printf("%-*s  %-*s  %s\n", name_width, text_show_string(text_of(node, "name")).text,
               address_width, text_show_string(text_of(node, "address")).text,
               text_show_string(text_of(node, "role")).text);
}

/* Replaces `*nodes` with the list after the change. */
static int change_nodes(struct client *c, const char *verb, const char *name, const char *detail,
                        json_t **nodes, bool *changed)
{
    struct bytes words[] = {bytes_of("MEMBERS"), bytes_of(verb), bytes_of(name), bytes_of(detail)};
    json_t *answer;
    int status = ask(c, words, COUNT_OF(words), &answer);
    *changed = json_integer_value(json_object_get(answer, "changed"));
    json_decref(*nodes);
    *nodes = json_incref(json_object_get(answer, "nodes"));
    json_decref(answer);
    return status;
}

static const json_t *find(const json_t *nodes, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(nodes); i++)
        if (strcmp(text_of(json_array_get(nodes, i), key), text) == 0)
            return json_array_get(nodes, i);
    return NULL;
}

static int add_node(struct client *c, const struct node_entry *node, json_t **nodes)
{
    struct address_text address = address_show(&node->address);
    bool known = find(*nodes, "name", node->name), changed;
    int status = change_nodes(c, "ADD", node->name, address.text, nodes, &changed);
    if (status == 0 && known && !changed)
        cli_say("%s is in the cluster already; if it has lost its data, remove it first",
                node->name);
    else if (status == 0)
        cli_say("added %s; start it with the others' keys, mutex and election, and: baton serve "
                "--name %s --listen %s --join %s",
                node->name, node->name, address.text,
                text_show_string(text_of(find(*nodes, "role", "coordinator"), "address")).text);
    return status;
}

static int remove_node(struct client *c, const char *name, json_t **nodes)
{
    const json_t *node = find(*nodes, "name", name);
    if (!node)
        return cli_fail(EXIT_FAILURE, "there is no node %s; 'baton members' lists them", name);
    char added[24];
    bool changed;
    snprintf(added, sizeof added, "%" PRId64,
             (int64_t)json_integer_value(json_object_get(node, "added")));
    int status = change_nodes(c, "REMOVE", name, added, nodes, &changed);
    if (status == 0 && find(*nodes, "name", name))
        return cli_fail(EXIT_FAILURE, "%s has been added again meanwhile, and was kept", name);
    if (status == 0)
        cli_say("removed %s", name);
    return status;
}

static int read_changes(char **words, int count, struct change changes[static NODES_MAX])
{
    if (count == 0 || (count == 1 && strcmp(words[0], "list") == 0))
        return 0;
    bool add = strcmp(words[0], "add") == 0;
    if (!add && strcmp(words[0], "remove") != 0)
        cli_usage_error("'%s' is not add or remove", text_show_string(words[0]).text);
    if (count < 2 || count > NODES_MAX + 1)
        cli_usage_error("give 1 to %d nodes, each as %s", NODES_MAX,
                        add ? "NAME=HOST:PORT" : "its name");
    for (int i = 1; i < count; i++) {
        struct change *change = &changes[i - 1];
        struct error err;
        *change = (struct change){.add = add};
        if (add ? !roster_parse_node(words[i], &change->node, &err)
                : !roster_parse_name(bytes_of(words[i]), change->node.name, &err))
            cli_usage_error("%s", err.text);
    }
    return count - 1;
}

int members_main(int argc, char **argv)
{
    const char *servers = NULL;
    bool json = false;
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        json |= option == OPTION_JSON;
        if (option == OPTION_SERVERS)
            servers = optarg;
    }
    struct change changes[NODES_MAX];
    int count = read_changes(argv + optind, argc - optind, changes);

    struct client *c = remote_open(servers);
    json_t *nodes = NULL;
    int status = ask(c, (struct bytes[]){bytes_of("MEMBERS")}, 1, &nodes);
    for (int i = 0; i < count && status == 0; i++)
        status = changes[i].add ? add_node(c, &changes[i].node, &nodes)
                                : remove_node(c, changes[i].node.name, &nodes);
    if (status == 0 && nodes && json)
        cli_print_json(json_incref(nodes));
    else if (status == 0)
        print_table(nodes);
    json_decref(nodes);
    client_free(c);
    return status;
}
