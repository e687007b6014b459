"""A node whose time comes from a receiver: a pseudo-terminal, read directly or by a real gpsd."""
import contextlib
import datetime
import json
import os
import pty
import re
import signal
import socket
import subprocess
import threading
import time
import tty

import pytest
import redis

from gnss_sky import rmc, sentence
from harness import as_dict, free_port, peer_program, wait_until

# The receiver's UTC is this far ahead of the machine's clock, to show which of them was used.
AHEAD_S = 3600
ERA_S = 1024 * 7 * 86400


@contextlib.contextmanager
def every_second(action):
    """Calls action(second) just after each second of the system clock."""
    stop = threading.Event()

    def run():
        while not stop.wait(1.05 - time.time() % 1):
            action(int(time.time()))
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextlib.contextmanager
def receiver(path, ahead_s=AHEAD_S):
    """Plugs a receiver in at `path`."""
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    os.set_blocking(ours, False)
    os.chmod(os.ttyname(theirs), 0o666)
    path.symlink_to(os.ttyname(theirs))

    def speak(second):
        now = datetime.datetime.fromtimestamp(second + ahead_s, datetime.timezone.utc)
        fix = sentence(f"GPGGA,{now:%H%M%S}.000,3330.0000,S,15115.0000,E,1,08,0.9,18.0,M,22.0,M,,")
        with contextlib.suppress(BlockingIOError):
            os.write(ours, (fix + rmc(now)).encode())
    try:
        with every_second(speak):
            yield
    finally:
        path.unlink()
        os.close(ours)
        os.close(theirs)


@contextlib.contextmanager
def gpsd(device, port):
    """gpsd offers its time to NTP daemons through shared memory and sockets in /run. In namespaces
    of its own it can reach none of those, and has no right to the machine's clock."""
    isolated = ["unshare", "--map-root-user", "--ipc", "--mount", "sh", "-c",
                'mount -t tmpfs none /run && exec "$@"', "sh"]
    if subprocess.run([*isolated, "true"]).returncode != 0:
        pytest.skip("gpsd cannot be isolated without user namespaces")
    process = subprocess.Popen([
        *isolated,
        peer_program("gpsd", "gpsd"), "-N", "-n", "-b", "-S",
        str(port),
        device.resolve()])
    try:
        yield
    finally:
        process.kill()
        process.wait()


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def utc_bound_s(node, ahead_s=AHEAD_S):
    """Half the width of the node's interval, or None while it has no UTC. Checks the interval."""
    before = time.time_ns()
    try:
        with node.client() as client:
            now = as_dict(client.execute_command("NOW"))
    except redis.RedisError:
        return None
    if now["reference"] != "utc":
        return None
    assert now["earliest_ns"] <= time.time_ns() + ahead_s * 10**9
    assert now["latest_ns"] >= before + ahead_s * 10**9
    return (now["latest_ns"] - now["earliest_ns"]) / 2e9


def source(node):
    with node.client() as client:
        return as_dict(client.execute_command("NOW", "SOURCES")[0])


def assert_serves_ntp(port, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(10)
        client.sendto(b"\x23" + bytes(39) + os.urandom(8), ("127.0.0.1", port))
        reply = client.recv(100)
    assert (reply[1], reply[12:16]) == (1, b"GPS\0")
    user = ["-u", "root"] if os.geteuid() == 0 else ["-U"]
    chrony = subprocess.run([peer_program("chronyd", "chrony"), "-4", "-x", "-Q", *user, "-t", "20",
                             f"pidfile {tmp_path}/chrony.pid",
                             f"server 127.0.0.1 port {port} iburst minpoll -4 maxpoll -4"],
                            capture_output=True, text=True)
    assert (wrong := re.search(r"wrong by (\S+) seconds", chrony.stderr)), chrony.stderr
    assert float(wrong[1]) == pytest.approx(AHEAD_S, abs=0.85)


def test_nmea_gives_the_cluster_and_chrony_their_time(make_cluster, tmp_path):
    cluster, port = make_cluster(3), free_udp_port()
    cluster["a"].options += [f"--time-source=nmea:{tmp_path}/gps?baud=9600",
                             f"--ntp-listen=127.0.0.1:{port}"]
    with receiver(tmp_path / "gps"):
        cluster.start()
        for node in cluster.nodes:
            assert 0.5 < wait_until(lambda: utc_bound_s(node), f"UTC on {node.name}") < 1.2
        assert_serves_ntp(port, tmp_path)


def test_an_unplugged_receiver_is_picked_up_again(make_cluster, tmp_path):
    node = make_cluster(1, f"--time-source=nmea:{tmp_path}/gps").start()["a"]
    for _ in range(2):
        wait_until(lambda: "No such file" in source(node)["reason"], "the device to be missed")
        samples = source(node)["samples"]
        with receiver(tmp_path / "gps"):
            wait_until(lambda: source(node)["samples"] > samples, "a new sample")
            assert utc_bound_s(node) and source(node)["state"] == "used"


def test_sentences_that_waited_in_a_buffer_are_not_believed(make_cluster, tmp_path):
    with receiver(tmp_path / "gps"):
        node = make_cluster(1, f"--time-source=nmea:{tmp_path}/gps").start()["a"]
        wait_until(lambda: source(node)["address"], "the device to be opened")
        node.signal(signal.SIGSTOP)
        time.sleep(3.5)
        node.signal(signal.SIGCONT)
        wait_until(lambda: utc_bound_s(node), "UTC")


def test_a_date_1024_weeks_in_the_past_is_corrected(make_cluster, tmp_path):
    with receiver(tmp_path / "gps", AHEAD_S - ERA_S):
        node = make_cluster(1, f"--time-source=nmea:{tmp_path}/gps").start()["a"]
        wait_until(lambda: utc_bound_s(node), "UTC")


def test_any_other_past_date_and_a_recording_are_refused(make_cluster, tmp_path):
    (tmp_path / "log").write_text(rmc(datetime.datetime.now()))
    with receiver(tmp_path / "gps", -ERA_S * 2 // 3):
        for name, why in (("gps", "its date is in the past"), ("log", "not a serial port")):
            node = make_cluster(1, f"--time-source=nmea:{tmp_path}/{name}").start()["a"]
            wait_until(lambda: why in source(node)["reason"], why)
            assert utc_bound_s(node) is None


def test_through_a_real_gpsd_that_starts_late(make_cluster, tmp_path):
    port, ntp_port = free_port(), free_udp_port()
    node = make_cluster(1, f"--time-source=gpsd://127.0.0.1:{port}",
                        f"--ntp-listen=127.0.0.1:{ntp_port}").start()["a"]
    wait_until(lambda: "cannot reach gpsd" in source(node)["reason"], "gpsd to be missed")
    with receiver(tmp_path / "gps"), gpsd(tmp_path / "gps", port):
        wait_until(lambda: utc_bound_s(node), "UTC", timeout=40)
        assert_serves_ntp(ntp_port, tmp_path)


def test_a_receiver_that_fails_deafens_no_client(make_cluster):
    """Each client takes the descriptor that the last try to reach gpsd has just given up."""
    node = make_cluster(1, f"--time-source=gpsd://127.0.0.1:{free_port()}").start()["a"]
    with contextlib.ExitStack() as stack:
        clients = []
        for _ in range(8):
            clients.append(stack.enter_context(node.client(socket_timeout=5)))
            assert all(client.ping() for client in clients)
            time.sleep(0.2)


def test_pulses_narrow_the_bound(make_cluster):
    """A pseudo-terminal has no PPS line, so this gpsd is a stand-in."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        url = f"gpsd://127.0.0.1:{server.getsockname()[1]}"
        node = make_cluster(1, f"--time-source={url}").start()["a"]
        link = server.accept()[0]

    def report(second):
        now = datetime.datetime.fromtimestamp(second + AHEAD_S, datetime.timezone.utc)
        stamp = time.time_ns()
        pulse = {
            "class": "PPS", "precision": -20, "clock_sec": stamp // 10**9,
            "clock_nsec": stamp % 10**9, "real_sec": stamp // 10**9 + AHEAD_S,
            "real_nsec": stamp % 10**9}
        fix = {"class": "TPV", "mode": 3, "time": f"{now:%Y-%m-%dT%H:%M:%S}.000Z"}
        link.sendall(f"{json.dumps(pulse)}\r\n{json.dumps(fix)}\r\n".encode())
    with link, every_second(report):
        assert b'"pps":true' in link.recv(100)
        wait_until(lambda: (utc_bound_s(node) or 1) < 0.005, "a bound under 5 ms", timeout=60)
