"""Asks nodes for what an open status page and a Prometheus server would."""
import concurrent.futures
import contextlib
import http.client
import threading
from collections.abc import Iterator

from processes import BenchError

PAGE_PATHS = ["/api/status", "/api/waits?name=", "/api/locks?contains=&after="]
PERIOD_S = 1


def watch(page_port: int, scraped_ports: list[int], done: threading.Event) -> None:
    requests = [*((page_port, path) for path in PAGE_PATHS),
                *((port, "/metrics") for port in scraped_ports)]
    connections = {port: http.client.HTTPConnection("127.0.0.1", port, timeout=10)
                   for port, _ in requests}
    # Half a period at first, so that no round falls before the load or in its warm-up.
    rest_s = PERIOD_S / 2
    while not done.wait(rest_s):
        rest_s = PERIOD_S
        for port, path in requests:
            connections[port].request("GET", path)
            response = connections[port].getresponse()
            body = response.read()
            if response.status != 200:
                raise BenchError(f"{path}: {response.status} {body!r}")


@contextlib.contextmanager
def watching(page_port: int, scraped_ports: list[int]) -> Iterator[None]:
    done = threading.Event()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch, page_port, scraped_ports, done)
        try:
            yield
        finally:
            done.set()
        watcher.result()
