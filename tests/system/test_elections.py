"""`baton elect`, `leader`, `locks` and `revoke`."""
import json
import os
import signal
import socket

import pytest

from harness import Wire, baton, wait_until
from jobs import HOLD, alive, await_waiters, is_free

HOST = socket.gethostname()
HOSTILE = os.fsdecode(b"a\x1b[2J\n\t'\"\\\xff\xc2\x9b \xc3\xa9")
ESCAPED = "a\\x1b[2J\\x0a\\x09'\"\\\\\\xff\\xc2\\x9b é"

# Takes its time to stop, and fails if another copy is running.
SERVICE = """mkdir running || exit 9
    trap 'sleep 0.1; rmdir running; exit' TERM
    sleep 100 & echo $$; wait"""


def leader(cluster, name="e"):
    result = cluster.baton("leader", name)
    return result.returncode, result.stdout


def test_the_heaviest_standby_is_next(cluster, spawn):
    assert leader(cluster) == (1, "") and cluster.json("leader", "e")["leader"] is None
    first = spawn(cluster, "elect", "e", "-c", "echo $BATON_TOKEN; cat; exit 75")
    token = int(first.line())
    standbys = {}
    for weight in -1, 7, 3:
        standbys[weight] = spawn(cluster, "elect", f"--weight={weight}", f"--value=w{weight}", "e",
                                 "-c", HOLD)
        await_waiters(cluster, len(standbys))
    assert leader(cluster) == (0, f"{HOST}\n")
    report = cluster.json("leader", "e")["leader"]
    assert (report["token"], report["pid"]) == (token, first.pid)
    assert (first.wait(), first.out) == (75, "")  # The command's own status is no lost lead.
    for weight in 7, 3, -1:
        standbys[weight].line()
        assert leader(cluster) == (0, f"w{weight}\n") and standbys[weight].wait() == 0


def test_a_preempted_leader_stops_first_and_stands_again(single, spawn):
    light = spawn(single, "elect", "--ttl=2s", "--weight=1", "e", "-c", SERVICE)
    pid, = light.numbers()
    equal = spawn(single, "elect", "--weight=1", "--preempt", "e", "true")
    await_waiters(single, 1)
    assert single.json("locks")[0]["holders"][0]["state"] == "held"
    equal.signal(signal.SIGTERM)
    heavy = spawn(single, "elect", "--weight=2", "--preempt", "e", "-c", SERVICE)
    heavy.line()
    assert not alive(pid)
    heavy.signal(signal.SIGTERM)
    assert light.numbers() != [pid]
    light.signal(signal.SIGTERM)
    light.wait()
    assert "preempted" in light.err and light.err.count("standing for 'e' again") == 1
    assert leader(single) == (1, "")


def test_a_leader_that_cannot_hear_is_waited_out_and_stands_again(single, spawn, make_relay):
    relay = make_relay(single["a"])
    cut_off = spawn(single, "elect", "--ttl=1s", "--servers", relay.address, "e", "-c", HOLD)
    pid, = cut_off.numbers()
    relay.silent = True
    heavy = single.baton("elect", "--weight=1", "--preempt", "e", "test", "-e", f"/proc/{pid}")
    assert heavy.returncode == 1
    relay.silent = False
    assert cut_off.numbers() != [pid] and cut_off.wait() == 0


@pytest.mark.parametrize("number, returns", [(signal.SIGHUP, True), (signal.SIGTERM, False)])
def test_a_leader_that_was_told_to_quit_does_not_stand_again(single, spawn, number, returns):
    script = "trap 'echo got' HUP TERM; echo up; while :; do sleep 0.05; done 2> /dev/null"
    job = spawn(single, "elect", "--ttl=1s", "e", "sh", "-c", script)
    assert job.line() == "up"
    job.signal(number)
    assert job.line() == "got" and single.baton("revoke", "e").returncode == 0
    assert job.line() == "got"
    assert job.line() == "up" if returns else job.wait() == 75


def test_a_watcher_sees_each_leader_and_none_through_a_failover(cluster, spawn):
    watcher = spawn(cluster, "leader", "--watch", "e")
    as_json = spawn(cluster, "leader", "--watch", "--json", "e")

    def seen():
        line, report = watcher.line(), json.loads(as_json.line())["leader"]
        assert line == (report["value"] if report else "")
        return line

    assert seen() == ""
    first = spawn(cluster, "elect", "--value=one", "e", "cat")
    assert seen() == "one"
    second = spawn(cluster, "elect", "--value=two", "e", "cat")
    await_waiters(cluster, 1)
    cluster["c"].kill()
    first.wait()
    assert (seen() or seen()) == "two"  # There is a gap if the standby has yet to find a new node.
    second.wait()
    assert seen() == ""


def test_a_watcher_says_when_it_cannot_tell_and_carries_on(single, spawn):
    watcher = spawn(single, "leader", "--watch", "e")
    assert watcher.line() == ""
    single["a"].stop()
    assert "cannot tell who leads" in watcher.process.stderr.readline()
    single.start()
    spawn(single, "elect", "--value=back", "e", "cat")
    assert watcher.line() == "back"


def test_a_revoked_command_is_stopped_before_the_next_starts(cluster, spawn):
    holder = spawn(cluster, "lock", "--ttl=2s", "--label=stuck", "x", "-c", SERVICE)
    holder.line()
    successor = spawn(cluster, "lock", "x", "-c", SERVICE)
    await_waiters(cluster, 1)
    result = cluster.baton("revoke", "x")
    assert result.returncode == 0 and f"revoked stuck (pid {holder.pid} on " in result.stdout
    assert successor.line() and holder.wait() == 75 and "revoked" in holder.err


def test_one_of_several_holders_is_revoked_and_waited_for(single, spawn):
    jobs = [spawn(single, "lock", "-s", "--ttl=1s", "x", "-c", "echo $BATON_TOKEN $$; exec cat")
            for _ in range(3)]
    (token, pid), *others = sorted(job.numbers() for job in jobs)
    assert single.baton("revoke", "--wait", "x", token).returncode == 0 and not alive(pid)
    assert single.baton("revoke", "x", token).returncode == 1
    assert all(alive(pid) for _, pid in others)
    assert single.json("revoke", "--wait", "x") == {"name": "x", "revoked": 2}
    assert is_free(single, "x") and [job.wait() for job in jobs] == [75] * 3


def test_a_name_that_only_at_least_keeps_is_shown_and_freed(single):
    single.baton("lock", "--at-least=1h", "x", "true")
    assert "--at-least" in single.baton("lock", "--verbose", "-n", "x", "true").stderr
    assert single.baton("locks").stdout.splitlines()[1].split()[:2] == ["x", "lingering"]
    assert single.baton("revoke", "x").returncode == 0 and is_free(single, "x")
    again = single.baton("revoke", "x")
    assert again.returncode == 1 and "nobody holds 'x'" in again.stderr


def test_locks_shows_holders_then_waiters_and_never_arguments(single, spawn):
    assert single.json("locks") == []
    holder = spawn(single, "lock", "--slots=1", "job/b", "/bin/sh", "-c",
                   "echo $BATON_TOKEN; cat", "secret")
    token = holder.line()
    waiters = []
    for script in "/bin/true secret", "KEY=secret true":
        waiters.append(spawn(single, "lock", "job/b", "-c", script,
                             env={**single.env, "SHELL": "/bin/dash"}))
        await_waiters(single, len(waiters))
    other = single.baton("acquire", "-s", "--value=note", "job/a").stdout.strip()
    single.baton("acquire", "elsewhere")

    rows = [line.split() for line in single.baton("locks", "job/").stdout.splitlines()]
    assert [row[:4] + row[5:] for row in rows] == [
        ["NAME", "STATE", "MODE", "TOKEN", "HOST", "PID", "COMMAND", "VALUE"],
        ["job/a", "held", "shared", other, HOST, str(os.getpid()), "acquire", "note"],
        ["job/b", "held", "slots:1", token, HOST, str(holder.pid), "sh", "-"],
        ["job/b", "waiting", "exclusive", "-", HOST, str(waiters[0].pid), "true", "-"],
        ["job/b", "waiting", "exclusive", "-", HOST, str(waiters[1].pid), "dash", "-"]]
    report = single.json("locks")
    assert [(lock["name"], lock["waiting"]) for lock in report] == [
        ("elsewhere", 0), ("job/a", 0), ("job/b", 2)]
    assert "secret" not in json.dumps(report)


def test_a_listing_of_many_pages_is_whole_and_sorted_despite_a_failover(cluster, spawn, make_relay):
    names = [f"n{i:04}" for i in range(2000)]
    pipeline = cluster["a"].client().pipeline(transaction=False)
    for name in names:
        pipeline.execute_command("LOCK", name, "TTL", 60000)
    pipeline.execute()
    assert [lock["name"] for lock in cluster.json("locks")] == names

    relay = make_relay(cluster["a"])
    relay.pause_at = rb"CURSOR\r\n\$\d+\r\n[1-9]"
    job = spawn(cluster, "locks", "--servers", relay.address)
    wait_until(relay.paused.is_set, "the second page to be asked for")
    cluster["c"].kill()
    cluster.settle()
    relay.resumed.set()
    assert job.wait() == 0 and [row.split()[0] for row in job.out.splitlines()[1:]] == names


def test_hostile_text_is_kept_intact_and_printed_safely(single, spawn):
    job = spawn(single, "elect", "--value", HOSTILE, "--label", HOSTILE, HOSTILE, "-c", HOLD)
    job.line()
    raw = os.fsencode(HOSTILE)
    holder, = single["a"].client(decode_responses=False).execute_command("HOLDERS", raw)
    assert holder.count(raw) == 2
    assert leader(single, HOSTILE) == (0, ESCAPED + "\n")
    assert single.json("leader", HOSTILE)["leader"]["value"] == ESCAPED
    assert single.json("locks", HOSTILE[:3])[0]["name"] == ESCAPED
    assert single.baton("locks").stdout.splitlines()[1].count(ESCAPED) == 3
    assert single.baton("lock", "--verbose", "-n", HOSTILE, "true").stderr.count(ESCAPED) == 2
    assert single.baton("revoke", HOSTILE).stdout.startswith(f"revoked {ESCAPED} (")

    text = "\x00\x1b\x9b\u202e\"é"
    Wire(single["a"]).ask("LOCK", "utf-8", "VALUE", text)
    for args in ["leader", "utf-8"], ["locks", "utf-8"]:
        printed = single.baton(*args, "--json").stdout
        assert printed.isascii() and json.dumps(text) in json.dumps(json.loads(printed))


@pytest.mark.parametrize("args, message", [
    (["lock", "-s", "--slots=2", "x", "true"], "choose one"),
    (["lock", "--slots=0", "x", "true"], "from 1 to 10000"),
    (["lock", "--label", "l" * 257, "x", "true"], "the limit is 256"),
    (["elect", "--weight=heavy", "x", "true"], "--weight: 'heavy'"),
    (["elect", "-n", "x", "true"], "no option '-n'"),
    (["elect", "x"], "give a command"),
    (["leader"], "one election"),
    (["locks", "a", "b"], "at most one prefix"),
    (["revoke", "x", "me"], "the token: 'me'"),
], ids=lambda value: " ".join(value)[:30] if isinstance(value, list) else "")
def test_wrong_usage(make_cluster, args, message):
    result = baton(*args, env=make_cluster(1).env)
    assert result.returncode == 64 and message in result.stderr


def test_no_cluster_is_not_mistaken_for_no_leader_or_no_locks(make_cluster):
    stopped = make_cluster(1)
    for args in ["leader", "x"], ["leader", "--watch", "x"], ["locks"], ["revoke", "x"]:
        result = stopped.baton(*args)
        assert (result.returncode, result.stdout) == (69, "")
