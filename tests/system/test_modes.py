"""Shared locks, slots, weights, revocation, listing and deadlocks, on the wire."""
import pytest
import redis

from harness import Wire, as_dict, wait_until


def holders(node, name):
    return [as_dict(holder) for holder in Wire(node).ask("HOLDERS", name)]


def test_readers_share_and_do_not_starve_a_writer(cluster):
    client = Wire(cluster["a"])
    readers = [client.ask("LOCK", "x", "SHARED")[0] for _ in range(3)]
    writer, late1, late2 = cluster.queue_up("x", [("b",), ("a", "SHARED"), ("c", "SHARED")])
    assert client.ask("LOCK", "x", "SHARED") is None
    for token in readers:
        assert {holder["mode"] for holder in holders(cluster["b"], "x")} == {"shared"}
        assert client.ask("UNLOCK", "x", token) == 1
    token, _ = writer.read()
    assert [holder["token"] for holder in holders(cluster["b"], "x")] == [token]
    client.ask("UNLOCK", "x", token)
    assert token < late1.read()[0] < late2.read()[0]


def test_slots_are_counted_through_a_failover(cluster):
    client = Wire(cluster["a"])
    tokens = [client.ask("LOCK", "x", "SLOTS", 3, "ID", i)[0] for i in range(3)]
    cluster["c"].kill()
    assert client.ask("LOCK", "x", "SLOTS", 3) is None
    assert client.ask("LOCK", "x", "SLOTS", 3, "ID", 1)[0] == tokens[1]
    with pytest.raises(redis.ResponseError, match="3 slots, not 4"):
        client.ask("LOCK", "x", "SLOTS", 4)
    client.ask("UNLOCK", "x", tokens[0])
    assert client.ask("LOCK", "x") is None
    assert client.ask("LOCK", "x", "SLOTS", 3)


def test_the_heaviest_waiter_is_next_and_may_preempt(cluster):
    client = Wire(cluster["a"])
    token, _ = client.ask("LOCK", "x", "WEIGHT", 5)
    light, equal = cluster.queue_up("x", [("a",), ("b", "WEIGHT", 5, "PREEMPT")])
    assert client.ask("RENEW", "x", token)
    heavy, = cluster.queue_up("x", [("c", "WEIGHT", 9, "PREEMPT")])
    with pytest.raises(redis.ResponseError, match="^LOST .*revoked"):
        client.ask("RENEW", "x", token)
    for waiter in (heavy, equal, light):
        assert client.ask("UNLOCK", "x", token) == 1
        token, _ = waiter.read()


def test_preempting_takes_a_wait(single):
    client = Wire(single["a"])
    token, _ = client.ask("LOCK", "x")
    with pytest.raises(redis.ResponseError, match="with a WAIT"):
        client.ask("LOCK", "x", "WEIGHT", 1, "PREEMPT")
    assert client.ask("LOCK", "x", "WEIGHT", 1, "PREEMPT", "WAIT", 0) is None
    assert client.ask("RENEW", "x", token)


@pytest.mark.parametrize("mutex", ["ricart-agrawala", "token-ring", "voting"])
def test_what_an_algorithm_cannot_offer_is_refused_with_the_reason(make_cluster, mutex):
    cluster = make_cluster(1, "--mutex", mutex).start()
    client = Wire(cluster["a"])
    for options in (["SHARED"], ["SLOTS", 2], ["WEIGHT", 1]):
        with pytest.raises(redis.ResponseError, match=f"{mutex}.*need mutex = central"):
            client.ask("LOCK", "x", *options)
    result = cluster.baton("elect", "--preempt", "x", "true")
    assert result.returncode == 64 and "preemption need mutex = central" in result.stderr
    assert client.ask("LOCK", "x")


def test_a_revoked_lock_stays_taken_until_it_is_released(any_cluster):
    client = Wire(any_cluster["a"])
    token, _ = client.ask("LOCK", "x", "ATLEAST", 60000)
    assert [client.ask("REVOKE", name) for name in "xy"] == [1, 0]
    any_cluster["c"].kill()
    with pytest.raises(redis.ResponseError, match="^LOST"):
        client.ask("RENEW", "x", token)
    assert client.ask("LOCK", "x") is None
    assert client.ask("UNLOCK", "x", token) == 1
    assert client.ask("LOCK", "x")


def test_a_watcher_sees_each_change(cluster):
    client, watcher = Wire(cluster["a"]), Wire(cluster["b"])
    assert watcher.ask("HOLDERS", "x", "UNLESS", 0, "WAIT", 50) == []
    watcher.send("HOLDERS", "x", "UNLESS", 0, "WAIT", "FOREVER")
    token, _ = client.ask("LOCK", "x", "VALUE", "me")
    assert as_dict(*watcher.read())["value"] == "me"
    watcher.send("HOLDERS", "x", "UNLESS", token, "WAIT", "FOREVER")
    cluster["c"].kill()
    client.ask("UNLOCK", "x", token)
    assert watcher.read() == []


def test_a_listing_has_each_lasting_name_once_while_the_table_grows(cluster):
    client = cluster["a"].client()

    def take(names):
        pipeline = client.pipeline(transaction=False)
        for name in names:
            pipeline.execute_command("LOCK", name, "TTL", 60000, "HOST", "h", "PID", 7)
        pipeline.execute()

    wanted = [f"job/{i}" for i in range(2000)]
    take(wanted)
    waiter = cluster.queue_up("job/5", [("b", "LABEL", "tar")])
    listed, cursor, pages = [], "0", 0
    while cursor != "0" or pages == 0:
        cursor, entries = client.execute_command("LOCKS", "job/", "CURSOR", cursor)
        listed += map(as_dict, entries)
        pages += 1
        take(f"other/{pages}/{i}" for i in range(500))
    assert pages > 2 and sorted(entry["name"] for entry in listed) == sorted(wanted)
    entry, = (entry for entry in listed if entry["waiting"])
    assert as_dict(*entry["holders"])["pid"] == 7 and as_dict(*entry["waiters"])["label"] == "tar"
    waiter[0].close()
    with pytest.raises(redis.ResponseError, match="start the listing again"):
        client.execute_command("LOCKS", "", "CURSOR", 2**62 + 1)


@pytest.mark.parametrize("failover", [False, True])
def test_only_the_youngest_of_a_cycle_is_refused(any_cluster, failover):
    client = Wire(any_cluster["a"])
    tokens = {name: client.ask("LOCK", name, "OWNER", name.upper())[0] for name in "xyz"}
    first, = any_cluster.queue_up("y", [("a", "OWNER", "X/1")])
    second, bystander = any_cluster.queue_up("z", [("b", "OWNER", "Y"), ("b", "OWNER", "W")])
    if failover:
        any_cluster["c"].kill()
    with pytest.raises(redis.ResponseError) as refusal:
        Wire(any_cluster["b"]).ask("LOCK", "x", "WAIT", "FOREVER", "OWNER", "Z")
    assert str(refusal.value) == ("DEADLOCK Z waits for 'x', held by X; X/1 waits for 'y', held by "
                                  "Y; Y waits for 'z', held by Z")
    client.ask("UNLOCK", "z", tokens["z"])
    client.ask("UNLOCK", "z", second.read()[0])
    client.ask("UNLOCK", "y", tokens["y"])
    assert first.read() and bystander.read()


def test_a_reader_that_asks_to_write_is_refused_at_once(single):
    client = Wire(single["a"])
    client.ask("LOCK", "x", "SHARED", "OWNER", "me")
    with pytest.raises(redis.ResponseError, match="^DEADLOCK"):
        client.ask("LOCK", "x", "WAIT", "FOREVER", "OWNER", "me")


def test_a_cycle_through_a_waiter_ahead(single):
    client = Wire(single["a"])
    client.ask("LOCK", "x", "SHARED", "OWNER", "A")
    client.ask("LOCK", "y", "OWNER", "C")
    waiters = single.queue_up("x", [("a", "OWNER", "B"), ("a", "SHARED", "OWNER", "C")])
    with pytest.raises(redis.ResponseError, match="C waits for 'x' behind B"):
        client.ask("LOCK", "y", "WAIT", "FOREVER", "OWNER", "A")
    assert single["a"].status()["waiters"] == len(waiters)


def test_a_wait_for_a_slot_is_not_stuck_while_one_holder_can_finish(single):
    client = Wire(single["a"])
    client.ask("LOCK", "pool", "SLOTS", 2, "OWNER", "A")
    client.ask("LOCK", "pool", "SLOTS", 2, "OWNER", "B")
    client.ask("LOCK", "y", "OWNER", "C")
    waiters = single.queue_up("y", [("a", "OWNER", "A")])
    assert client.ask("LOCK", "pool", "SLOTS", 2, "WAIT", 200, "OWNER", "C") is None
    waiters += single.queue_up("y", [("a", "OWNER", "B")])
    with pytest.raises(redis.ResponseError, match="^DEADLOCK"):
        client.ask("LOCK", "pool", "SLOTS", 2, "WAIT", 5000, "OWNER", "C")


def test_a_long_cycle_is_told_briefly(single):
    client, count = Wire(single["a"]), 200
    for i in range(count):
        client.ask("LOCK", i, "OWNER", f"o{i}")
    waiters = [Wire(single["a"]).send("LOCK", i + 1, "WAIT", "FOREVER", "OWNER", f"o{i}")
               for i in range(count - 1)]
    wait_until(lambda: single["a"].status()["waiters"] == len(waiters), "the waiters")
    with pytest.raises(redis.ResponseError, match=f"^DEADLOCK o{count - 1} .* {count} waits"):
        client.ask("LOCK", 0, "WAIT", "FOREVER", "OWNER", f"o{count - 1}")
