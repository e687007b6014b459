#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/commands.h"
#include "cluster/roster.h"
#include "tls/authority.h"
#include "tls/chain.h"
#include "tls/keys.h"

static const char HELP[] =
    "Usage: baton keygen [--add | --retire] FILE\n"
    "       baton keygen --ca DIR [--node NAME[=HOST,...]]... [--client NAME]...\n"
    "\n"
    "The first form writes a shared key. Give it to every node and client as --key FILE.\n"
    "\n"
    "      --add                add a new key to FILE, and keep the old ones\n"
    "      --retire             drop all keys from FILE but the newest\n"
    "\n"
    "The second makes certificates, as DIR/NAME.crt and DIR/NAME.key. It signs them with\n"
    "DIR/ca.crt and DIR/ca.key, which it makes first if they are not there.\n"
    "\n"
    "      --node NAME=HOSTS    for a node that clients reach by these names or addresses\n"
    "      --client NAME        for a client\n"
    "      --days N             how long they last (default 3650; a new CA, at least 7300)\n"
    "      --renew              replace certificates that exist\n"
    "\n"
    "Secrets are written with mode 0600. Nothing is overwritten unless you ask for it.\n"
    "\n"
    "Examples:\n"
    "  baton keygen /etc/baton/key\n"
    "  baton keygen --ca pki --node a=10.0.0.1 --node b=10.0.0.2 --node c=10.0.0.3 --client cron\n"
    "  baton serve --name a ... --tls-ca pki/ca.crt --tls-cert pki/a.crt --tls-key pki/a.key\n";

enum { HOSTS_MAX = 32, DAYS_DEFAULT = 3650, CA_DAYS_LEAST = 7300, DAYS_MAX = 36500 };
enum { SECRET_MODE = 0600, PUBLIC_MODE = 0644 };

struct holder {
    char name[NODE_NAME_MAX + 1];
    struct address hosts[HOSTS_MAX]; /* None for a client. */
    size_t host_count;
};

struct order {
    const char *directory;
    struct holder *holders;
    size_t holder_count, capacity;
    int days;
    bool add, retire, renew;
};

struct path {
    char text[PATH_MAX];
};

static struct path path_in(const char *directory, const char *name, const char *ending)
{
    struct path path;
    if (snprintf(path.text, sizeof path.text, "%s/%s.%s", directory, name, ending) >= PATH_MAX)
        cli_usage_error("--ca: the path is too long");
    return path;
}

static bool exists(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

/* The node that reads a replaced file may be another user than we are. */
static bool set_access(int fd, const char *path, mode_t mode)
{
    struct stat old;
    if (stat(path, &old) != 0)
        return fchmod(fd, mode) == 0;
    return fchown(fd, old.st_uid, old.st_gid) == 0 && fchmod(fd, old.st_mode & (mode | 0060)) == 0;
}

/* A reader sees the old file or the new one, whole. */
static bool save(const char *path, struct bytes text, mode_t mode, bool replace, struct error *err)
{
    char *real = replace ? realpath(path, NULL) : NULL;
    const char *target = real ? real : path;
    struct buffer draft = {0};
    buffer_printf(&draft, "%s.XXXXXX", target);
    int fd = mkostemp(draft.data, O_CLOEXEC);
    errno = fd < 0 ? errno : ENOSPC; /* What a short write means. */
    bool saved = fd >= 0 && write(fd, text.data, text.size) == (ssize_t)text.size &&
                 set_access(fd, target, mode) && fsync(fd) == 0 &&
                 (replace ? rename(draft.data, target) : link(draft.data, target)) == 0;
    if (!saved)
        error_set(err, "cannot write %s: %s", text_show_string(path).text, strerror(errno));
    if (fd >= 0) {
        unlink(draft.data);
        close(fd);
    }
    buffer_free(&draft);
    free(real);
    return saved;
}

static int write_keys(const struct order *o, const char *path)
{
    struct shared_keys keys = {0};
    struct error err;
    bool changing = o->add || o->retire;
    if (!changing && exists(path))
        return cli_fail(EXIT_FAILURE, "%s exists already; to rotate its key, use --add",
                        text_show_string(path).text);
    if (changing && !shared_keys_read(path, &keys, &err))
        return cli_fail(EXIT_BAD_DATA, "%s", err.text);
    if (o->add && keys.count == SHARED_KEYS_MAX)
        return cli_fail(EXIT_FAILURE, "a file has at most %d keys; use --retire", SHARED_KEYS_MAX);
    if (!o->retire)
        shared_key_generate(&keys.all[keys.count++]);

    struct buffer text = {0};
    for (size_t i = o->retire ? keys.count - 1 : 0; i < keys.count; i++)
        shared_key_put(&text, &keys.all[i]);
    bool saved = save(path, buffer_bytes(&text), SECRET_MODE, changing, &err);
    tls_wipe(&text);
    if (!saved)
        return cli_fail(EXIT_IO, "%s", err.text);
    printf("%s key %s in %s\n", o->retire ? "kept only" : "put", keys.all[keys.count - 1].id,
           text_show_string(path).text);
    return 0;
}

static bool save_pair(const struct order *o, const char *name, const struct key_pair *pair,
                      struct error *err)
{
    struct path key = path_in(o->directory, name, "key"), crt = path_in(o->directory, name, "crt");
    if (!save(key.text, buffer_bytes(&pair->key), SECRET_MODE, o->renew, err) ||
        !save(crt.text, buffer_bytes(&pair->certificate), PUBLIC_MODE, o->renew, err))
        return false;
    printf("wrote %s and %s\n", text_show_string(crt.text).text, text_show_string(key.text).text);
    return true;
}

static bool pair_exists(const struct order *o, const char *name)
{
    return exists(path_in(o->directory, name, "crt").text) ||
           exists(path_in(o->directory, name, "key").text);
}

static bool get_authority(const struct order *o, struct key_pair *ca, struct error *err)
{
    if (pair_exists(o, "ca"))
        return authority_read(ca, path_in(o->directory, "ca", "crt").text,
                              path_in(o->directory, "ca", "key").text, err);
    if (mkdir(o->directory, 0755) != 0 && errno != EEXIST)
        return error_set(err, "cannot make %s: %s", text_show_string(o->directory).text,
                         strerror(errno));
    return authority_create(ca, o->days > CA_DAYS_LEAST ? o->days : CA_DAYS_LEAST, err) &&
           save_pair(o, "ca", ca, err);
}

static bool issue(const struct order *o, const struct key_pair *ca, const struct holder *h,
                  struct error *err)
{
    const char *hosts[HOSTS_MAX];
    for (size_t i = 0; i < h->host_count; i++)
        hosts[i] = h->hosts[i].host;
    struct certificate_request request = {h->name, h->host_count > 0, hosts, h->host_count,
                                          o->days};
    struct key_pair pair = {0};
    bool ok = authority_issue(ca, &request, &pair, err) && save_pair(o, h->name, &pair, err);
    key_pair_free(&pair);
    return ok;
}

static int write_certificates(const struct order *o)
{
    for (size_t i = 0; i < o->holder_count && !o->renew; i++)
        if (pair_exists(o, o->holders[i].name))
            return cli_fail(EXIT_FAILURE, "%s has a certificate already; --renew replaces it",
                            o->holders[i].name);
    if (o->holder_count == 0 && pair_exists(o, "ca"))
        return cli_fail(EXIT_FAILURE, "%s has a CA already; name a --node or a --client",
                        text_show_string(o->directory).text);
    struct key_pair ca = {0};
    struct error err;
    bool ok = get_authority(o, &ca, &err);
    for (size_t i = 0; ok && i < o->holder_count; i++)
        ok = issue(o, &ca, &o->holders[i], &err);
    key_pair_free(&ca);
    return ok ? 0 : cli_fail(EXIT_IO, "%s", err.text);
}

static struct holder *add_holder(struct order *o, struct bytes name)
{
    o->holders = mem_grow(o->holders, o->holder_count, &o->capacity, sizeof *o->holders);
    struct holder *h = &o->holders[o->holder_count];
    h->host_count = 0;
    snprintf(h->name, sizeof h->name, "%.*s", (int)name.size, name.data);
    if (name.size > NODE_NAME_MAX || !roster_valid_name(h->name) || strcmp(h->name, "ca") == 0)
        cli_usage_error("'%s' will not do as a name; use 1 to %d letters, digits, '.', '-' or '_', "
                        "and not 'ca'",
                        text_show(name).text, NODE_NAME_MAX);
    for (size_t i = 0; i < o->holder_count; i++)
        if (strcmp(o->holders[i].name, h->name) == 0)
            cli_usage_error("%s is listed twice", h->name);
    o->holder_count++;
    return h;
}

/* A port may follow, as in `baton serve --node`, and is ignored. */
static void add_host(struct holder *h, const char *text)
{
    struct address address;
    struct error err;
    if (!address_parse(text, DEFAULT_PORT, &address, &err))
        cli_usage_error("--node: %s", err.text);
    for (size_t i = 0; i < h->host_count; i++)
        if (strcmp(h->hosts[i].host, address.host) == 0)
            return;
    if (h->host_count == HOSTS_MAX)
        cli_usage_error("--node: a certificate has at most %d hosts", HOSTS_MAX);
    h->hosts[h->host_count++] = address;
}

static void add_node(struct order *o, char *text)
{
    size_t length = strcspn(text, "=");
    struct holder *h = add_holder(o, (struct bytes){text, length});
    const char *const ALWAYS[] = {h->name, "localhost", "127.0.0.1", "[::1]"};
    for (size_t i = 0; i < COUNT_OF(ALWAYS); i++)
        add_host(h, ALWAYS[i]);
    char *rest = text + length;
    for (char *host; (host = strtok_r(NULL, "=, ", &rest));)
        add_host(h, host);
}

static void read_options(int argc, char **argv, struct order *o)
{
    enum { ADD = 256, RETIRE, CA, NODE, CLIENT, DAYS, RENEW };
    static const struct option OPTIONS[] = {
        {"add", no_argument, NULL, ADD},
        {"retire", no_argument, NULL, RETIRE},
        {"ca", required_argument, NULL, CA},
        {"node", required_argument, NULL, NODE},
        {"client", required_argument, NULL, CLIENT},
        {"days", required_argument, NULL, DAYS},
        {"renew", no_argument, NULL, RENEW},
        {0},
    };
    for (int option; (option = cli_next_option(argc, argv, "", OPTIONS, HELP)) != -1;) {
        o->add |= option == ADD;
        o->retire |= option == RETIRE;
        o->renew |= option == RENEW;
        if (option == CA)
            o->directory = optarg;
        else if (option == NODE)
            add_node(o, optarg);
        else if (option == CLIENT)
            add_holder(o, bytes_of(optarg));
        else if (option == DAYS)
            o->days = (int)cli_int("--days", optarg, 1, DAYS_MAX);
    }
}

int keygen_main(int argc, char **argv)
{
    static struct order o;
    read_options(argc, argv, &o);
    if (o.directory && (optind < argc || o.add || o.retire))
        cli_usage_error("--ca makes certificates; FILE, --add and --retire are for a shared key");
    if (!o.directory && (o.holder_count || o.days || o.renew))
        cli_usage_error("certificates need --ca DIR");
    if (o.directory ? !*o.directory : optind + 1 != argc || !*argv[optind])
        cli_usage_error("name one file for the key, or a directory with --ca");
    if (!o.directory && strcmp(argv[optind], "-") == 0)
        cli_usage_error("a key is never printed; name a file");
    if (o.add && o.retire)
        cli_usage_error("--add and --retire are separate steps; between them, hand the file out");
    o.days = o.days ? o.days : DAYS_DEFAULT;
    return o.directory ? write_certificates(&o) : write_keys(&o, argv[optind]);
}
