#include "cluster/raft_codec.h"

#include "cluster/decree.h"

enum { ENTRY_BYTES_MAX = 16 * 1024, ENTRIES_MAX = 1 << 16 };

static void *allocate(size_t count, size_t size)
{
    void *memory = raft_calloc(count ? count : 1, size);
    BATON_ASSERT(memory);
    return memory;
}

const char *raft_address_of(int slot)
{
    static const char ADDRESSES[NODES_MAX][2] = {"1", "2", "3", "4", "5", "6", "7", "8", "9"};
    return ADDRESSES[slot];
}

struct raft_buffer raft_buffer_copy(struct bytes b)
{
    return (struct raft_buffer){memcpy(allocate(b.size, 1), b.data, b.size), b.size};
}

void raft_entry_put(struct buffer *out, const struct raft_entry *entry)
{
    /* A barrier's eight bytes are uninitialised. */
    static const struct bytes ZEROES = {"\0\0\0\0\0\0\0", 8};
    put_number(out, entry->term);
    put_number(out, entry->type);
    put_bytes(out, entry->type == RAFT_BARRIER ? ZEROES : raft_buffer_bytes(&entry->buf));
}

struct raft_entry raft_entry_peek(struct reader *in)
{
    struct raft_entry entry = {.term = take_number(in)};
    /* Never a RAFT_CHANGE: each roster has a Raft of its own. */
    entry.type = (unsigned short)take_at_most(in, RAFT_BARRIER);
    struct bytes data = take_bytes(in, ENTRY_BYTES_MAX);
    entry.buf = (struct raft_buffer){(void *)data.data, data.size};
    if (entry.term == 0 || entry.type < RAFT_COMMAND)
        reader_fail(in);
    return entry;
}

struct raft_entry *raft_entries_take(struct reader *in, size_t count)
{
    struct bytes all = in->rest;
    for (size_t i = 0; i < count && !in->failed; i++)
        raft_entry_peek(in);
    if (count == 0 || in->failed)
        return NULL;

    all.size -= in->rest.size;
    void *batch = raft_buffer_copy(all).base;
    struct reader copy = {.rest = {batch, all.size}};
    struct raft_entry *entries = allocate(count, sizeof *entries);
    for (size_t i = 0; i < count; i++) {
        entries[i] = raft_entry_peek(&copy);
        entries[i].batch = batch;
    }
    return entries;
}

void raft_snapshot_put(struct buffer *out, const struct raft_snapshot *snapshot)
{
    BATON_ASSERT(snapshot->n_bufs == 1);
    put_number(out, snapshot->index);
    put_number(out, snapshot->term);
    put_number(out, snapshot->configuration_index);
    put_number(out, snapshot->configuration.n);
    for (unsigned i = 0; i < snapshot->configuration.n; i++) {
        put_number(out, snapshot->configuration.servers[i].id);
        put_number(out, (uint64_t)snapshot->configuration.servers[i].role);
    }
    put_bytes(out, raft_buffer_bytes(&snapshot->bufs[0]));
}

struct raft_snapshot *raft_snapshot_take(struct reader *in)
{
    struct raft_snapshot *snapshot = allocate(1, sizeof *snapshot);
    snapshot->index = take_number(in);
    snapshot->term = take_number(in);
    snapshot->configuration_index = take_number(in);
    raft_configuration_init(&snapshot->configuration);
    for (uint64_t left = take_at_most(in, NODES_MAX); left > 0; left--) {
        raft_id id = take_at_most(in, NODES_MAX);
        int role = (int)take_at_most(in, RAFT_SPARE);
        if (id == 0 || raft_configuration_add(&snapshot->configuration, id,
                                              raft_address_of(raft_slot_of(id)), role) != 0)
            reader_fail(in);
    }
    snapshot->n_bufs = 1;
    snapshot->bufs = allocate(1, sizeof *snapshot->bufs);
    snapshot->bufs[0] = raft_buffer_copy(take_bytes(in, ENTRY_BYTES_MAX));
    struct reader data = {.rest = raft_buffer_bytes(&snapshot->bufs[0])};
    decree_take(&data, &(struct decree){0});
    if (!in->failed && !data.failed && snapshot->index > 0 && snapshot->term > 0)
        return snapshot;
    reader_fail(in);
    raft_snapshot_free(snapshot);
    return NULL;
}

void raft_snapshot_free(struct raft_snapshot *snapshot)
{
    raft_configuration_close(&snapshot->configuration);
    raft_free(snapshot->bufs[0].base);
    raft_free(snapshot->bufs);
    raft_free(snapshot);
}

static void put_numbers(struct buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        put_number(out, numbers[i]);
}

#define PUT_NUMBERS(out, ...) \
    put_numbers(out, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

void raft_message_put(struct buffer *out, const struct raft_message *m)
{
    const struct raft_append_entries *append = &m->append_entries;
    const struct raft_append_entries_result *appended = &m->append_entries_result;
    const struct raft_request_vote *ask = &m->request_vote;
    const struct raft_request_vote_result *vote = &m->request_vote_result;
    const struct raft_install_snapshot *install = &m->install_snapshot;

    put_number(out, m->type);
    switch (m->type) {
    case RAFT_IO_APPEND_ENTRIES:
        PUT_NUMBERS(out, append->term, append->prev_log_index, append->prev_log_term,
                    append->leader_commit, append->n_entries);
        for (unsigned i = 0; i < append->n_entries; i++)
            raft_entry_put(out, &append->entries[i]);
        break;
    case RAFT_IO_APPEND_ENTRIES_RESULT:
        PUT_NUMBERS(out, appended->term, appended->rejected, appended->last_log_index);
        break;
    case RAFT_IO_REQUEST_VOTE:
        PUT_NUMBERS(out, ask->term, ask->last_log_index, ask->last_log_term, ask->pre_vote);
        break;
    case RAFT_IO_REQUEST_VOTE_RESULT:
        PUT_NUMBERS(out, vote->term, vote->vote_granted, vote->pre_vote == raft_tribool_true);
        break;
    default:
        BATON_ASSERT(m->type == RAFT_IO_INSTALL_SNAPSHOT); /* We never transfer leadership. */
        put_number(out, install->term);
        raft_snapshot_put(out, &(struct raft_snapshot){
                                   .index = install->last_index,
                                   .term = install->last_term,
                                   .configuration = install->conf,
                                   .configuration_index = install->conf_index,
                                   .bufs = (struct raft_buffer[]){install->data},
                                   .n_bufs = 1,
                               });
    }
}

static void take_append(struct reader *in, struct raft_append_entries *append)
{
    append->term = take_number(in);
    append->prev_log_index = take_at_most(in, INT64_MAX);
    append->prev_log_term = take_number(in);
    append->leader_commit = take_number(in);
    append->n_entries = (unsigned)take_at_most(in, ENTRIES_MAX);
    append->entries = raft_entries_take(in, append->n_entries);
}

static void take_install(struct reader *in, struct raft_install_snapshot *install)
{
    install->term = take_number(in);
    struct raft_snapshot *snapshot = raft_snapshot_take(in);
    if (!snapshot)
        return;
    install->last_index = snapshot->index;
    install->last_term = snapshot->term;
    install->conf = snapshot->configuration;
    install->conf_index = snapshot->configuration_index;
    install->data = snapshot->bufs[0];
    raft_free(snapshot->bufs);
    raft_free(snapshot);
}

bool raft_message_take(struct reader *in, int from, struct raft_message *m)
{
    memset(m, 0, sizeof *m);
    m->server_id = raft_id_of(from);
    m->server_address = raft_address_of(from);
    m->type = (unsigned short)take_at_most(in, RAFT_IO_INSTALL_SNAPSHOT);
    switch (m->type) {
    case RAFT_IO_APPEND_ENTRIES:
        take_append(in, &m->append_entries);
        break;
    case RAFT_IO_APPEND_ENTRIES_RESULT:
        m->append_entries_result.term = take_number(in);
        m->append_entries_result.rejected = take_number(in);
        m->append_entries_result.last_log_index = take_number(in);
        break;
    case RAFT_IO_REQUEST_VOTE:
        m->request_vote.term = take_number(in);
        m->request_vote.candidate_id = m->server_id;
        m->request_vote.last_log_index = take_number(in);
        m->request_vote.last_log_term = take_number(in);
        m->request_vote.pre_vote = take_flag(in);
        break;
    case RAFT_IO_REQUEST_VOTE_RESULT:
        m->request_vote_result.term = take_number(in);
        m->request_vote_result.vote_granted = take_flag(in);
        m->request_vote_result.pre_vote = TO_RAFT_TRIBOOL(take_flag(in));
        break;
    case RAFT_IO_INSTALL_SNAPSHOT:
        take_install(in, &m->install_snapshot);
        break;
    default:
        reader_fail(in);
    }
    return !in->failed;
}

void raft_message_free(struct raft_message *m)
{
    if (m->type == RAFT_IO_APPEND_ENTRIES && m->append_entries.entries) {
        raft_free(m->append_entries.entries[0].batch);
        raft_free(m->append_entries.entries);
    } else if (m->type == RAFT_IO_INSTALL_SNAPSHOT) {
        raft_configuration_close(&m->install_snapshot.conf);
        raft_free(m->install_snapshot.data.base);
    }
}
