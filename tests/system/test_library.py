"""libbaton, through the scenarios of tests/library. ./run test also runs them under TSan."""
import os
import pathlib
import re
import shutil
import signal
import subprocess
import time

import pytest

from harness import BATON, ROOT, SANITIZED, wait_until
from secure import Authority, keygen, with_certificates, with_key

BUILD = pathlib.Path(BATON).parent
DRIVER = os.environ.get("LIBRARY_DRIVER", BUILD / "library_driver")
UNAVAILABLE, NOT_AUTHORISED, REFUSED = 6, 8, 9


class Scenario:
    def __init__(self, process):
        self.process = process

    def line(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line.strip()

    def go_on(self):
        print(file=self.process.stdin, flush=True)
        return self

    def finish(self):
        """Returns the rest of its output. The library must have printed nothing."""
        self.process.stdin.close()
        out, err = self.process.stdout.read(), self.process.stderr.read()
        assert (self.process.wait(), err) == (0, "")
        return out


@pytest.fixture
def play(tmp_path):
    started = []

    def start(servers, *args, **variables):
        env = {**os.environ, "BATON_SERVERS": servers, **variables}
        started.append(subprocess.Popen([DRIVER, *args], env=env, cwd=tmp_path, text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=subprocess.PIPE))
        return Scenario(started[-1])

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.mark.parametrize("name", ["misuse", "modes", "deadlock", "election", "single_steps",
                                  "closing", "many_locks_are_renewed", "slow_callback",
                                  "logical_clocks"])
def test_scenario(single, play, name):
    assert play(single.servers, name).finish() == ""


def test_the_child_of_a_fork_cannot_touch_its_parents_locks(single, play):
    if "LIBRARY_DRIVER" in os.environ:
        pytest.skip("TSan cannot follow a child that starts threads")
    play(single.servers, "forking").finish()


def test_running_out_of_memory_is_an_error_and_no_crash(single, play):
    # A call that is cut short may leak what it had allocated.
    play(single.servers, "no_memory", ASAN_OPTIONS="detect_leaks=0").finish()


def test_eight_threads_share_one_handle_through_a_failover(cluster, play):
    threads = play(cluster.servers, "threads_share_a_handle")
    assert threads.line() == "running"
    cluster.settle().kill()
    threads.go_on().finish()


def test_eight_threads_share_a_key(make_cluster, play, tmp_path):
    cluster = with_key(make_cluster(1), keygen(tmp_path / "key")).start()
    play(cluster.servers, "threads_share_a_handle", "key").go_on().finish()


def test_a_certificate_is_used_and_a_stranger_is_refused(make_cluster, play, tmp_path):
    cluster = with_certificates(make_cluster(1), Authority(tmp_path / "ca")).start()
    scenario = play(cluster.servers, "try_lock", "ca/user.crt", "ca/user.key", "ca/ca.crt")
    assert scenario.finish() == "0 granted\n"
    assert play(cluster.servers, "try_lock").finish().startswith(f"{NOT_AUTHORISED} ")


def test_a_lock_outlives_a_hung_coordinator(cluster, play):
    holder = play(cluster.servers, "lock_survives")
    assert holder.line() == "held"
    cluster.settle().signal(signal.SIGSTOP)
    holder.go_on().finish()


def test_a_holder_that_is_cut_off_hears_before_its_lease_ends(single, play, make_relay):
    relay = make_relay(single["a"])
    holder = play(relay.address, "loss_is_reported")
    assert holder.line() == "held"
    relay.silent = True
    assert re.search("not renewed in time.*does not answer", holder.go_on().finish())


def test_a_revoked_holder_hears_and_frees_the_lock_at_once(single, play):
    holder = play(single.servers, "loss_is_reported")
    assert holder.line() == "held"
    single["a"].client().execute_command("REVOKE", "x")
    assert "revoked" in holder.go_on().finish()
    assert single["a"].client().execute_command("LOCK", "x")


def test_a_paused_holder_knows_as_soon_as_it_wakes(single, play):
    holder = play(single.servers, "pause_ends_lock")
    assert holder.line() == "held"
    holder.process.send_signal(signal.SIGSTOP)
    assert single["a"].client().execute_command("LOCK", "x", "WAIT", "FOREVER")
    holder.go_on().process.send_signal(signal.SIGCONT)
    holder.finish()


def test_a_cancelled_wait_leaves_the_queue(single, play):
    waiter = play(single.servers, "cancel")
    assert waiter.line() == "waiting"
    wait_until(lambda: single["a"].status()["waiters"] == 1, "it to queue")
    waiter.go_on().finish()


def test_a_handle_outlives_a_restart_but_keeps_to_its_cluster(make_cluster, play):
    cluster = make_cluster(1)
    scenario = play(cluster.servers, "try_lock")
    assert scenario.line().startswith(f"{UNAVAILABLE} cannot reach")
    for _ in range(2):
        cluster.start()
        assert scenario.go_on().line() == "0 granted"
        cluster["a"].stop()
    shutil.rmtree(cluster["a"].data)
    cluster.start()
    for _ in range(2):
        assert re.match(f"{REFUSED} .*different cluster", scenario.go_on().line())
    scenario.finish()


def test_the_servers_of_two_clusters_are_refused_every_time(make_cluster, play):
    scenario = play(",".join(make_cluster(1).start().servers for _ in range(2)), "try_lock")
    for _ in range(5):
        assert re.match(f"{REFUSED} .*different clusters", scenario.line())
        scenario.go_on()
    scenario.finish()


@pytest.mark.parametrize("way", ["page", "wire"])
def test_the_time_is_the_nodes(make_cluster, play, tmp_path, way):
    page = str(tmp_path / "page")
    cluster = make_cluster(1, "--time-page", page, "--clock-skew", "1h").start()
    began_ns = time.time_ns()
    scenario = (play(cluster.servers, "tell_time") if way == "wire" else
                play(make_cluster(1).servers, "tell_time", BATON_TIME_PAGE=page))
    assert began_ns < int(scenario.finish()) - 3600 * 10**9 < time.time_ns() + 10**9


@pytest.mark.skipif(SANITIZED, reason="the sanitizers add names of their own")
@pytest.mark.parametrize("library, table", [("libbaton.so", "-D"), ("libbaton.a", "-g")])
def test_it_exports_what_the_header_declares_and_no_more(library, table):
    names = subprocess.check_output(["nm", table, "--just-symbols", "--defined-only",
                                     BUILD / library], text=True).split()
    header = (ROOT / "include" / "baton.h").read_text()
    assert set(names) == set(re.findall(r"^(?:enum|const) [\w *]*?(baton_\w+)\(", header, re.M))
