"""For tests of the command line: background jobs, and a network path that can fail."""
import os
import pathlib
import re
import select
import selectors
import signal
import socket
import subprocess
import threading
import time

from harness import BATON, wait_until

HOLD = "echo $$; exec cat"  # Runs until the test closes its standard input.


def alive(pid):
    """Zombies do no work, so they count as dead."""
    return state_of(pid) not in (None, "Z")


def stat_of(pid):
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return [None, None]


def state_of(pid):
    return stat_of(pid)[0]


def parent_of(pid):
    return int(stat_of(pid)[1])


def is_free(cluster, name):
    """Whether the lock is granted at once, which also shows that nobody is queueing for it."""
    return cluster.baton("lock", "-n", name, "true").returncode == 0


def await_waiters(cluster, count):
    wait_until(lambda: all(node.status().get("waiters") == count for node in cluster.running()),
               f"{count} waiters")


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        assert select.select([terminal], [], [], 20)[0], seen
        seen += os.read(terminal, 1000)
    return seen


class Job:
    """baton in the background, in a session of its own. Its command reports with `echo`."""

    def __init__(self, env, directory, args, **options):
        self.process = subprocess.Popen(
            [BATON, *map(str, args)], env=env, cwd=directory, text=True, start_new_session=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        self.pid = self.process.pid
        self.out = self.err = None

    def line(self):
        line = self.process.stdout.readline()
        assert line, f"it ended with {self.wait()}: {self.err}"
        return line.strip()

    def numbers(self):
        return [int(word) for word in self.line().split()]

    def queued(self):
        """For a job with --verbose: returns once its request has had time to join the queue."""
        assert "waiting for" in self.process.stderr.readline()
        time.sleep(0.2)
        return self

    def signal(self, number):
        self.process.send_signal(number)

    def running(self):
        return self.process.poll() is None

    def wait(self, timeout=30):
        """Closes its standard input, and waits for it and for all that share its output."""
        if self.out is None:
            self.out, self.err = self.process.communicate(timeout=timeout)
        assert "Sanitizer" not in self.err and "runtime error" not in self.err, self.err
        return self.process.returncode

    def close(self):
        try:
            os.killpg(self.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.wait()


class Relay:
    """Passes TCP on to one node. While `silent`, it drops what it is given and resets nothing."""

    def __init__(self, node):
        self.target = ("127.0.0.1", node.port)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.silent = False
        self.lose_reply_to = None  # The next request with these bytes arrives, but gets no reply.
        self.lose_request = None  # The next request with these bytes never arrives.
        self.pause_at = None  # The next request that matches waits, with all else, for `resumed`.
        self.paused, self.resumed = threading.Event(), threading.Event()
        self.requests = b""
        self._other_end, self._from_clients, self._deaf = {}, set(), set()
        self._selector = selectors.DefaultSelector()
        self._selector.register(self.listener, selectors.EVENT_READ)
        self._open = True
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _accept(self):
        client = self.listener.accept()[0]
        try:
            node = socket.create_connection(self.target)
        except OSError:
            client.close()
            return
        self._from_clients.add(client)
        for end, other in (client, node), (node, client):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._other_end[end] = other
            self._selector.register(end, selectors.EVENT_READ)

    def _pass_on(self, end):
        other = self._other_end[end]
        try:
            data = end.recv(65536)
        except OSError:
            data = b""
        if not data:
            self._selector.unregister(end)
        if self.silent or other in self._deaf:
            return
        if end in self._from_clients:
            self.requests += data
            if self.pause_at and re.search(self.pause_at, data):
                self.paused.set()
                self.resumed.wait()
            if self.lose_request and self.lose_request in data:
                self.lose_request = None
                return
            if self.lose_reply_to and self.lose_reply_to in data:
                self.lose_reply_to = None
                self._deaf.add(end)
        try:
            other.sendall(data) if data else other.shutdown(socket.SHUT_WR)
        except OSError:
            pass

    def _run(self):
        while self._open:
            for key, _ in self._selector.select(0.05):
                self._accept() if key.fileobj is self.listener else self._pass_on(key.fileobj)

    def saw(self, text):
        wait_until(lambda: text in self.requests, f"{text} to be sent")

    def close(self):
        self._open = False
        self.resumed.set()
        self._thread.join()
        for end in self.listener, self._selector, *self._other_end:
            end.close()
