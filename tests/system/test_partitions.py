"""Real partitions under contending clients. With -s, it prints how soon service came back."""
import contextlib
import os
import signal
import subprocess
import time

import pytest

from harness import wait_until
from namespaces import Network, obstacle
from secure import keygen

pytestmark = pytest.mark.skipif(bool(obstacle()), reason=str(obstacle()))

# For each machine: whom it no longer hears. Node c is the coordinator.
CUTS = {
    "coordinator cut off": {"a": "c", "b": "c", "c": "ab"},
    "member cut off": {"a": "bc", "b": "a", "c": "a"},
    "coordinator deaf": {"c": "ab"},
    "coordinator mute": {"a": "c", "b": "c"},
    "member deaf": {"a": "bc"},
    "one link": {"a": "c", "c": "a"},
    "one link one way": {"c": "a"},
}

# The kernel's lock on a file is the witness: it ends exactly when the last of these processes does.
WORK = ('exec 9>>witness-$BATON_LOCK; flock -n 9 || echo $BATON_LOCK >>overlaps; '
        'echo $BATON_TOKEN $0 >>entries-$BATON_LOCK; sleep $1')


@pytest.fixture
def cluster(make_cluster, tmp_path):
    cluster = make_cluster(3)
    with contextlib.closing(Network(cluster, keygen(tmp_path / "key"))):
        yield cluster.start()


class Contenders:
    def __init__(self, cluster, directory):
        self.cluster, self.directory, self.loops = cluster, directory, []

    def add(self, machine, name, seconds):
        """From now on, that machine keeps taking the lock and holding it for so long."""
        lock = machine.program("lock", "--servers", self.cluster.servers, "--ttl", "1s", name,
                               "sh", "-c", WORK, machine.name, seconds)
        loop = ["timeout", "100", "sh", "-c", 'while :; do "$@" || sleep 0.1; done', "sh", *lock]
        self.loops.append(subprocess.Popen(loop, cwd=self.directory, start_new_session=True))

    def entries(self, name):
        path = self.directory / f"entries-{name}"
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def await_entries(self, name, machines):
        start = len(self.entries(name))
        wait_until(lambda: set(machines) <= {entry[1] for entry in self.entries(name)[start:]},
                   f"{machines} to get the lock", 40)

    def close(self):
        for loop in self.loops:
            os.killpg(loop.pid, signal.SIGKILL)
            loop.wait()

    def assert_no_overlap(self, name):
        tokens = [int(token) for token, _ in self.entries(name)]
        assert not (self.directory / "overlaps").exists()
        assert tokens == sorted(set(tokens))


@pytest.fixture
def contenders(cluster, tmp_path):
    with contextlib.closing(Contenders(cluster, tmp_path)) as made:
        yield made


def cut(cluster, deafness):
    for machine in cluster.nodes:
        machine.drop_from(*(cluster[name] for name in deafness.get(machine.name, "")))


@pytest.mark.parametrize("kind", CUTS)
def test_a_partition_lets_nobody_overlap_and_the_majority_goes_on(cluster, contenders, kind):
    for machine in cluster.nodes:
        contenders.add(machine, "x", 0.05)
    contenders.await_entries("x", "abc")
    cut(cluster, CUTS[kind])
    start = time.monotonic()
    # Each cut leaves b in the majority.
    result = cluster["b"].baton("acquire", "--servers", cluster.servers, "-w", "20", "new")
    print(f"\n{kind}: a grant after {(time.monotonic() - start) * 1000:.0f} ms")
    assert result.returncode == 0, result.stderr
    assert len(cluster["b"].status()["members"]) <= 2
    for _ in range(3):
        contenders.await_entries("x", "b")
    cut(cluster, {})
    cluster.settle()
    contenders.await_entries("x", "abc")
    contenders.assert_no_overlap("x")


def test_a_holder_that_is_cut_off_stops_before_the_next_one_starts(cluster, contenders):
    contenders.add(cluster["c"], "x", 60)
    wait_until(lambda: contenders.entries("x"), "the first holder")
    contenders.add(cluster["a"], "x", 60)
    cut(cluster, CUTS["coordinator cut off"])
    wait_until(lambda: contenders.entries("x")[-1][1] == "a", "the second holder")
    assert cluster["c"].status()["state"] != "active"
    contenders.assert_no_overlap("x")


def test_off_loopback_nothing_is_sent_without_a_key(cluster):
    cluster["a"].client_options = []
    result = cluster["a"].baton("lock", "x", "true")
    assert result.returncode == 77 and "it is not on loopback" in result.stderr
    assert "plaintext" not in cluster["a"].log()
