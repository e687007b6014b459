"""Asks nodes for what an open status page and a Prometheus server would."""
import concurrent.futures
import contextlib
import http.client
import threading
from collections.abc import Iterator

from processes import BenchError

PAGE_PATHS = ["/api/status", "/api/waits?name=", "/api/locks?contains=&after="]
PERIOD_S = 1


class Watcher:
    def __init__(self, page_port: int, scraped_ports: list[int]) -> None:
        self.requests = [*((page_port, path) for path in PAGE_PATHS),
                         *((port, "/metrics") for port in scraped_ports)]
        self.connections = {port: http.client.HTTPConnection("127.0.0.1", port, timeout=10)
                            for port, _ in self.requests}

    def refresh(self) -> None:
        for port, path in self.requests:
            self.connections[port].request("GET", path)
            response = self.connections[port].getresponse()
            body = response.read()
            if response.status != 200:
                raise BenchError(f"{path}: {response.status} {body!r}")

    def refresh_until(self, done: threading.Event) -> None:
        rest_s = PERIOD_S / 2  # So that the first falls after the load's warm-up.
        while not done.wait(rest_s):
            self.refresh()
            rest_s = PERIOD_S

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            refreshing = pool.submit(self.refresh_until, done)
            try:
                yield
            finally:
                done.set()
            refreshing.result()
