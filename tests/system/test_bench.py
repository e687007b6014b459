import itertools
import json
import socketserver
import threading

import pytest

from harness import baton, free_port


class FaultyNode(socketserver.StreamRequestHandler):
    """Grants every LOCK at once, so that the checks of `baton bench` have something to find."""

    def read_command(self):
        count = int(self.rfile.readline()[1:] or 0)
        return [self.rfile.read(int(self.rfile.readline()[1:]) + 2)[:-2] for _ in range(count)]

    def handle(self):
        def fields(**pairs):
            return "".join(f"+{key}\r\n${len(text)}\r\n{text}\r\n" for key, text in pairs.items())

        status = ("%5\r\n" + fields(node="a", state="active", coordinator="a", cluster="x")
                  + "+nodes\r\n*1\r\n%2\r\n" + fields(name="a", address=self.server.address))
        replies = {b"HELLO": "%0\r\n", b"STATUS": status, b"UNLOCK": ":1\r\n",
                   **self.server.replies}
        while command := self.read_command():
            reply = replies.get(command[0]) or f"*2\r\n:{next(self.server.tokens)}\r\n:9900\r\n"
            self.wfile.write(reply.encode())


def bench_faulty_node(replies, *options):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), FaultyNode) as server:
        server.address = "127.0.0.1:%d" % server.server_address[1]
        server.replies, server.tokens = replies, itertools.count(1)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            return baton("bench", "--servers", server.address, "-d", "300ms", "--json", *options)
        finally:
            server.shutdown()


@pytest.mark.parametrize("fault, replies, options", [
    ("overlaps", {}, ["-c", 4, "--one-name", "--hold", "200ms"]),
    ("stale_tokens", {b"LOCK": "*2\r\n:7\r\n:9900\r\n"}, []),
    ("lost", {b"UNLOCK": ":0\r\n"}, []),
])
def test_a_broken_promise_is_found(fault, replies, options):
    result = bench_faulty_node(replies, *options)
    assert result.returncode == 1
    assert json.loads(result.stdout)[fault] > 0


def test_a_refusal_ends_the_run_with_its_reason():
    result = bench_faulty_node({b"LOCK": "-NOQUORUM two nodes are down\r\n"})
    assert (result.returncode, result.stdout) == (69, "")
    assert "NOQUORUM two nodes are down" in result.stderr


@pytest.mark.parametrize("options, cause", [
    (["-c", 0], "--clients"),
    (["-d", 0], "--duration"),
    (["--one-name", "-P", 2], "cannot be pipelined"),
    (["--fill", 9, "-d", 1], "--fill"),
    (["--hold", "6s"], "--hold"),
])
def test_a_wrong_option_is_named(options, cause):
    result = baton("bench", "--servers", f"127.0.0.1:{free_port()}", *options)
    assert result.returncode == 64
    assert cause in result.stderr


def test_every_kind_of_load_runs_clean_on_a_cluster(cluster):
    def bench(*options):
        result = cluster.baton("bench", "--json", *options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    report = bench("-d", "500ms", "-c", 3, "-P", 4)
    assert report["node"] == cluster.settle().name
    assert report["grants_per_s"] == pytest.approx(report["grants"] / 0.5)
    assert 0 < report["latency_us"]["p50"] <= report["latency_us"]["p99"]

    report = bench("-d", "500ms", "-c", 4, "--one-name", "--hold", "10ms", "--node", "a")
    assert report["node"] == "a"
    assert 0 < report["handoffs_per_s"] <= 102

    assert bench("--fill", 5001, "-c", 2, "-P", 64)["grants"] == 5001
    assert "cycles/s" in cluster.baton("bench", "-d", "50ms").stdout
    assert "no node 'z'" in cluster.baton("bench", "--node", "z").stderr


def test_a_rate_is_not_exceeded(single):
    report = single.json("bench", "-c", 4, "--rate", 200, "-d", "1s")
    assert 0 < report["grants"] <= 221  # Those due in the warm-up may be late, and so be counted.
