"""What the time tests share: chronyd as a partner, certificates, and NTP by hand."""
import itertools
import json
import os
import re
import shutil
import socket
import struct
import subprocess

from harness import ROOT, as_dict, baton, free_port, wait_until

CHRONYD = shutil.which("chronyd", path=f"{ROOT}/build/peers/chrony/usr/sbin:{os.environ['PATH']}"
                                       ":/usr/sbin")
KEYS = ("1 AES128 HEX:000102030405060708090a0b0c0d0e0f\n"
        "2 AES256 ASCII:thirty-two-letters-for-this-key!\n")
REQUEST = b"\x23" + bytes(39) + b"12345678"
MS = 10**6


def free_udp_port():
    """A number that is ours for TCP, so no other test has it, and that is free for UDP too."""
    while True:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            try:
                probe.bind(("127.0.0.1", port := free_port()))
                return port
            except OSError:
                continue


class Chrony:
    """Runs chronyd, always with -x: it must never touch this machine's clock."""

    def __init__(self, directory):
        assert CHRONYD, "chronyd is missing; ./run test unpacks it"
        self.directory = directory
        self.processes = []
        self.numbers = itertools.count()

    def command(self, *options):
        user = ["-u", "root"] if os.geteuid() == 0 else ["-U"]
        return [CHRONYD, "-x", *user, *options, "cmdport 0", "bindcmdaddress /",
                f"pidfile {self.directory}/chrony{next(self.numbers)}.pid"]

    def serve(self, *lines, host="127.0.0.1", port=None, local=True):
        """Returns its port, once it answers."""
        port = port or free_udp_port()
        lines = [f"port {port}", f"bindaddress {host}", "allow 127.0.0.0/8", *lines]
        self.processes.append(subprocess.Popen(
            self.command("-4", "-d", *lines, *["local stratum 1"] * local)))
        wait_until(lambda: ask(port, host=host), "chronyd")
        return port

    def measure(self, server, *lines, seconds=20):
        """The server's time minus the system clock, in seconds, or None."""
        line = f"server {server} iburst minpoll -4 maxpoll -4"
        result = subprocess.run(self.command("-Q", "-t", str(seconds), line, *lines),
                                capture_output=True, text=True)
        found = re.search(r"wrong by (\S+) seconds", result.stderr)
        return float(found[1]) if found else None

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


def make_certificate(directory, name="localhost", days=30, purpose="serverAuth"):
    """Returns the paths of a self-signed certificate and its key."""
    key, certificate = directory / f"{name}.key", directory / f"{name}.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-days", str(days),
                    "-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}",
                    "-addext", f"extendedKeyUsage={purpose}", "-keyout", key, "-out", certificate],
                   check=True, capture_output=True)
    return certificate, key


def ask(port, packet=REQUEST, host="127.0.0.1", timeout=0.2):
    """The reply to one packet, or b""."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as s:
        s.settimeout(timeout)
        s.connect((host, port))
        s.send(packet)
        try:
            return s.recv(2048)
        except OSError:
            return b""


def stratum_of(port):
    reply = ask(port)
    return struct.unpack_from("!xB", reply)[0] if reply else 0


def query(*args):
    return json.loads(baton("time", "query", "--json", *args).stdout)


def time_of(node):
    result = baton("time", "wait", "--timeout", 20, "--json", "--servers", node.address)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def time_status(node):
    return as_dict(node.status().get("time", []))


def sources_of(node):
    with node.client() as client:
        return [as_dict(source) for source in client.execute_command("NOW", "SOURCES")]


def holds_offset(report, offset_ns, slack_ns=0):
    """Whether the interval holds the system clock plus that offset."""
    truth = report["now_ns"] - report["offset_ns"] + offset_ns
    return report["earliest_ns"] - slack_ns <= truth <= report["latest_ns"] + slack_ns
