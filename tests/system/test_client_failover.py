"""The client finds a node that works, and running commands do not notice nodes failing."""
import glob
import os
import re
import signal
import time

import pytest

from harness import SANITIZED, Wire, baton, free_port, wait_until
from jobs import await_waiters, is_free

HOLD = "echo $BATON_TOKEN; exec cat"


def hold(spawn, cluster, name, *options, **keywords):
    job = spawn(cluster, "lock", *options, name, "-c", HOLD, **keywords)
    job.name, job.token = name, job.line()
    return job


def assert_undisturbed(cluster, job):
    assert cluster.baton("check", job.name, job.token).returncode == 0
    assert (job.wait(), job.err) == (0, "")
    assert is_free(cluster, job.name)


def test_any_one_node_is_enough_by_number_or_by_name(cluster):
    for node in cluster.nodes:
        for servers in node.address, f"localhost:{node.port}":
            assert baton("lock", "--servers", servers, "x", "true").returncode == 0


def test_dead_and_hung_servers_in_the_list_are_passed_over(single, make_relay):
    hung = make_relay(single["a"])
    hung.silent = True
    servers = f"{hung.address},127.0.0.1:{free_port()},{single.servers}"
    assert baton("lock", "--servers", servers, "x", "echo", "ran").stdout == "ran\n"
    assert baton("status", "--servers", servers).returncode == 0


def test_servers_of_different_clusters_are_refused(make_cluster):
    one, other = make_cluster(1).start(), make_cluster(1).start()
    for command in ["lock", "x", "echo", "ran"], ["check", "x", 1], ["status"]:
        result = baton(command[0], "--servers", f"{one.servers},{other.servers}", *command[1:])
        assert (result.returncode, result.stdout) == (69, "")
        assert "different clusters" in result.stderr
    assert is_free(one, "x") and is_free(other, "x")


def test_a_holder_never_turns_to_another_cluster(make_cluster, spawn, make_relay):
    ours, foreign = make_cluster(1).start(), make_cluster(1).start()
    near, far = make_relay(ours["a"]), make_relay(foreign["a"])
    far.silent = True
    holder = spawn(ours, "lock", "--servers", f"{near.address},{far.address}", "--ttl=6s", "x",
                   "-c", "echo; sleep 100")
    holder.process.stdout.readline()
    near.silent, far.silent = True, False
    assert holder.wait() == 75 and "another cluster" in holder.err
    assert b"RENEW" not in far.requests and b"UNLOCK" not in far.requests


@pytest.mark.parametrize("command", [b"LOCK", b"RENEW", b"UNLOCK"])
def test_a_lost_reply_is_made_up_for(single, spawn, make_relay, command):
    relay = make_relay(single["a"])
    relay.lose_reply_to = command
    holder = hold(spawn, single, "x", "--servers", relay.address, "--ttl=2s", "-n")
    if command == b"RENEW":
        time.sleep(2.2)
    assert_undisturbed(single, holder)
    assert relay.lose_reply_to is None


def test_a_grant_that_was_never_heard_of_is_given_back(single, spawn, make_relay):
    relay = make_relay(single["a"])
    first = hold(spawn, single, "x")
    relay.lose_reply_to = b"FOREVER"
    waiter = spawn(single, "lock", "--servers", relay.address, "--verbose", "--ttl=60s", "x",
                   "echo", "ran").queued()
    assert first.wait() == 0 and not is_free(single, "x")
    waiter.signal(signal.SIGTERM)
    assert (waiter.wait(), waiter.out) == (143, "")
    assert is_free(single, "x")


def test_a_short_lease_survives_the_coordinators_death(cluster, spawn):
    holder = hold(spawn, cluster, "x", "--ttl=1s")
    cluster.settle().kill()
    time.sleep(1.2)
    assert_undisturbed(cluster, holder)


def test_waiters_keep_their_order_when_the_coordinator_dies(cluster, spawn, tmp_path):
    holder = hold(spawn, cluster, "x")
    waiters = [spawn(cluster, "lock", "--verbose", "x", "-c", f"echo {i} >> order").queued()
               for i in range(5)]
    cluster.settle().kill()
    cluster.settle()
    assert [job.wait() for job in (holder, *waiters)] == [0] * 6
    assert (tmp_path / "order").read_text().split() == list("01234")


def test_a_waiter_leaves_a_node_that_goes_silent(cluster, spawn, make_relay):
    relays = [make_relay(node) for node in cluster.nodes]
    holder = hold(spawn, cluster, "x")
    waiter = spawn(cluster, "lock", "--servers", ",".join(relay.address for relay in relays),
                   "--verbose", "--ttl=60s", "x", "echo", "ran").queued()
    used = wait_until(lambda: [r for r in relays if b"FOREVER" in r.requests], "the request")
    used[0].silent = True
    assert holder.wait() == 0
    assert (waiter.wait(timeout=10), waiter.out) == (0, "ran\n")
    assert is_free(cluster, "x")


def test_a_waiter_outlasts_a_late_copy_of_its_own_request(cluster, spawn, make_relay):
    """As when a frozen node wakes, and reads what the client sent it before going elsewhere."""
    relay = make_relay(cluster["a"])
    holder = hold(spawn, cluster, "x")
    waiter = spawn(cluster, "lock", "--servers", relay.address, "x", "echo", "ran")
    await_waiters(cluster, 1)
    request = re.search(rb"ID\r\n\$\d+\r\n(\w+)", relay.requests)[1]
    late = Wire(cluster["b"]).send("LOCK", "x", "WAIT", "FOREVER", "ID", request)
    wait_until(lambda: relay.requests.count(request) > 1 or not waiter.running(), "a resend")
    late.close()
    assert holder.wait() == 0
    assert (waiter.wait(), waiter.out, waiter.err) == (0, "ran\n", "")


def test_a_frozen_coordinator_costs_no_holder_its_lock(cluster, spawn):
    holder = hold(spawn, cluster, "x", "--ttl=2s")
    waiter = spawn(cluster, "lock", "--verbose", "x", "printenv", "BATON_TOKEN").queued()
    frozen = cluster.settle()
    frozen.signal(signal.SIGSTOP)
    newcomer = hold(spawn, cluster, "y", "--ttl=2s")
    time.sleep(4)
    frozen.signal(signal.SIGCONT)
    cluster.settle()
    assert_undisturbed(cluster, newcomer)
    assert waiter.running() and cluster.baton("check", "x", holder.token).returncode == 0
    assert holder.wait() == 0 and waiter.wait() == 0
    assert int(waiter.out) > int(newcomer.token)


def test_commands_keep_their_locks_through_a_rolling_restart(cluster, spawn):
    holders = [hold(spawn, cluster, name, "--ttl=2s") for name in "xy"]
    waiter = spawn(cluster, "lock", "--verbose", "y", "echo", "ran").queued()
    for node in cluster.nodes:
        node.stop()
        time.sleep(0.7)
        node.start()
        assert cluster.baton("status", "--wait").returncode == 0
    assert_undisturbed(cluster, holders[0])
    assert waiter.running() and cluster.baton("check", "y", holders[1].token).returncode == 0
    assert holders[1].wait() == 0
    assert (waiter.wait(), waiter.out) == (0, "ran\n")


def test_a_quarantine_is_waited_out_or_reported(single):
    token = int(single.baton("acquire", "--ttl=2s", "x").stdout)
    single["a"].kill()
    single["a"].start()
    wait_until(lambda: single["a"].status().get("state") == "quarantine", "the quarantine")
    refused = single.baton("lock", "-n", "x", "true")
    assert refused.returncode == 69 and "QUARANTINE" in refused.stderr
    assert "quarantine has not ended" in single.baton("status", "--timeout=0").stderr
    assert int(single.baton("lock", "x", "printenv", "BATON_TOKEN").stdout) > token


@pytest.mark.skipif(SANITIZED, reason="ASan must be the first library to be loaded")
@pytest.mark.parametrize("jump", ["+1h", "-1h"])
def test_a_jump_of_the_wall_clock_moves_no_lease(make_cluster, spawn, tmp_path, jump):
    library, = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    offset, next_offset = tmp_path / "offset", tmp_path / "next"
    offset.write_text("+0")
    cluster = make_cluster(1)
    faked = {**cluster.env, "LD_PRELOAD": library, "FAKETIME_TIMESTAMP_FILE": str(offset),
             "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    cluster["a"].start(env=faked)
    cluster.settle()
    holder = hold(spawn, cluster, "kept", "--ttl=1s", env=faked)
    began = time.monotonic()
    assert cluster.baton("acquire", "--ttl=2s", "dropped").returncode == 0

    next_offset.write_text(jump)
    os.replace(next_offset, offset)
    seen = cluster.baton("lock", "-w", 10, "dropped", "date", "+%s", env=faked)
    assert seen.returncode == 0 and time.monotonic() - began >= 2
    assert abs(int(seen.stdout) - time.time()) > 3500
    assert_undisturbed(cluster, holder)
