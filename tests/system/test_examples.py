"""The programs in examples/, run as their comments say."""
import os
import pathlib
import re
import subprocess
import sys

import pytest

from harness import BATON, ROOT, SANITIZED, wait_until
from secure import Authority, with_certificates

BUILD = pathlib.Path(BATON).parent
EXAMPLES = ROOT / "examples"
LOCKERS = {
    "c": [BUILD / "example_lock"],
    "python": [sys.executable, EXAMPLES / "python" / "lock.py"],
    "node": ["env", f"NODE_PATH={ROOT}/build/node/node_modules", "node",
             EXAMPLES / "node" / "lock.js"],
}
# The other two run none of our C.
each_language = pytest.mark.parametrize("language", ["c"] if SANITIZED else LOCKERS)


@pytest.fixture
def start(tmp_path):
    started = []

    def start(env, *command):
        started.append(subprocess.Popen([*map(str, command)], cwd=tmp_path, text=True,
                                        env={**env, "PATH": f"{BUILD}:{os.environ['PATH']}"},
                                        stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def finish(process, status=0):
    """The rest of its output; or if it is to fail, its complaint."""
    out, err = process.stdout.read(), process.stderr.read()
    assert process.wait() == status and (status or not err), err
    return err if status else out


def line_up(cluster, start, name, commands):
    """Starts the commands so that they wait for a lock in this order, and then frees it."""
    token = cluster.baton("acquire", "--ttl", "60s", name).stdout.strip()
    started = []
    for command in commands:
        started.append(start(cluster.env, *command))
        wait_until(lambda: cluster["a"].status()["waiters"] == len(started), "it to queue")
    assert cluster.baton("release", name, token).returncode == 0
    return started


def tokens(output):
    return [int(token) for token in re.findall(r"^step \d+ with token (\d+)$", output, re.M)]


@each_language
def test_a_holder_and_a_waiter_outlive_their_node(cluster, start, language):
    holder, waiter = line_up(cluster, start, "job", [[*LOCKERS[language], "job", steps]
                                                     for steps in (25, 1)])
    first, = tokens(holder.stdout.readline())
    cluster["a"].kill()
    assert tokens(finish(holder)) == [first] * 24
    second, = tokens(finish(waiter))
    assert second > first
    assert cluster.json("locks") == []


@each_language
def test_a_revoked_holder_stops(single, start, language):
    holder = start(single.env, *LOCKERS[language], "job", 300)
    assert tokens(holder.stdout.readline())
    assert single.baton("revoke", "job").returncode == 0
    assert re.match("the lock was lost: .*revoked", finish(holder, 1))


@each_language
def test_a_certificate_is_taken_from_the_environment(make_cluster, start, tmp_path, language):
    cluster = with_certificates(make_cluster(1), Authority(tmp_path / "ca")).start()
    env = {**os.environ, "BATON_SERVERS": cluster.servers, "BATON_TLS_CA": "ca/ca.crt",
           "BATON_TLS_CERT": "ca/user.crt", "BATON_TLS_KEY": "ca/user.key"}
    assert tokens(finish(start(env, *LOCKERS[language], "job", 1)))


def test_no_line_is_lost_among_publishers(single, start, tmp_path):
    lines = [f"line {number}" for number in range(8)]
    for script in [start(single.env, EXAMPLES / "shell" / "publish.sh", "news", line)
                   for line in lines]:
        finish(script)
    assert sorted((tmp_path / "news").read_text().splitlines()) == lines


def test_each_cron_job_runs_on_one_host_of_three(single, start, tmp_path):
    (tmp_path / "client.conf").write_text(f"servers = {single.servers}\n")
    for name in "backup", "report":
        (tmp_path / f"{name}.sh").write_text(f"#!/bin/sh\necho {name}\n")
        (tmp_path / f"{name}.sh").chmod(0o755)
    jobs = re.findall(r"^(?:[\d*/]+ ){5}(.*)", (EXAMPLES / "shell" / "crontab").read_text(), re.M)
    printed = [finish(start({"BATON_CLIENT_CONFIG": "client.conf"}, "sh", "-c", job))
               for job in jobs for _ in range(3)]
    assert printed == ["backup\n", "", "", "report\n", "", ""]


def test_the_store_rejects_a_holder_whose_lease_has_ended(single, start):
    store = [sys.executable, EXAMPLES / "python" / "fenced_store.py", "stock.db"]
    old = {"BATON_LOCK": "stock",
           "BATON_TOKEN": single.baton("acquire", "--ttl", "500ms", "stock").stdout.strip()}
    finish(start(old, *store, "put", "bolts", 10))
    read = [BATON, "lock", "stock", *store, "get", "bolts"]
    assert finish(start(single.env, *read)) == "10\n"
    assert "is stale" in finish(start(old, *store, "put", "bolts", 9), 1)
    assert finish(start(single.env, *read)) == "10\n"


def test_robots_take_turns_though_the_coordinator_dies(cluster, start):
    robots = [start(cluster.env, BUILD / "example_robot", name, 3) for name in "xyz"]
    log = robots[0].stdout.readline()
    cluster.settle().kill()
    log += "".join(map(finish, robots))
    events = [line.split(" ", 2)[1:] for line in sorted(log.splitlines())]
    assert len(events) == 18
    for before, after in zip(events[::2], events[1::2]):
        assert (before[1], after) == ("has the corridor", [before[0], "has crossed"]), log


def test_an_urgent_robot_goes_first(single, start):
    robots = line_up(single, start, "corridor", [[BUILD / "example_robot", "calm", 1],
                                                 [BUILD / "example_robot", "urgent", 1, 5]])
    log = sorted("".join(map(finish, robots)).splitlines())
    assert [line.split()[1] for line in log] == ["urgent", "urgent", "calm", "calm"]
