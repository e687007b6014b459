"""Starting, watching and always ending the processes of a benchmark."""
import contextlib
import os
import pathlib
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")

# The kernel ends such a child even if the benchmark is killed outright.
DIES_WITH_US = ["setpriv", "--pdeathsig", "KILL"]

_reserved: list[socket.socket] = []


class BenchError(Exception):
    """A failure that its text explains."""


def free_port() -> int:
    """Stays bound, though not listening, so that no outgoing connection takes it meanwhile."""
    _reserved.append(socket.socket())
    _reserved[-1].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    _reserved[-1].bind(("127.0.0.1", 0))
    return int(_reserved[-1].getsockname()[1])


def wait_for(probe: Callable[[], T | None], what: str, timeout_s: float = 60) -> T:
    """The first true value of probe(). A server that cannot be reached yet is asked again."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if value := probe():
                return value
        time.sleep(0.05)
    raise BenchError(f"gave up waiting for {what}")


def ask(port: int, request: str) -> str:
    """Sends a request after which the server closes the connection, and returns all it says."""
    with socket.create_connection(("127.0.0.1", port), timeout=2) as connection:
        connection.sendall(request.encode())
        with connection.makefile(errors="replace") as reply:
            return reply.read()


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a command with its output on a pipe, and afterwards kills its whole process group."""
    with subprocess.Popen([*DIES_WITH_US, *command], stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0,
                          start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Server:
    """One process that listens on loopback, with a folder of its own."""

    def __init__(self, directory: pathlib.Path) -> None:
        directory.mkdir(parents=True)
        self.name = directory.name
        self.directory = directory
        self.log = directory / "log"
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.command: list[str] = []
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([*DIES_WITH_US, *self.command], cwd=self.directory,
                                            stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def log_tail(self) -> str:
        return self.log.read_text(errors="replace")[-2000:]

    def check_alive(self) -> None:
        if self.process and self.process.poll() is not None:
            raise BenchError(f"{self.command[0]} ended with status {self.process.returncode}:\n"
                             + self.log_tail())

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def cpu_s(self) -> float:
        threads = pathlib.Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def resident_bytes(self) -> int:
        self.check_alive()
        status = pathlib.Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmRSS:\s*(\d+) kB", status)[0])
