"""Asks nodes for what an open status page and a Prometheus server would."""
import http.client
import json
import time

from processes import BenchError

PAGE_PATHS = ["/api/status", "/api/waits?name=", "/api/locks?contains=&after="]
PERIOD_S = 1
WINDOW_S = 0.2


class Watcher:
    def __init__(self, page_port: int, scraped_ports: list[int]) -> None:
        self.page_port = page_port
        self.connections = {port: http.client.HTTPConnection("127.0.0.1", port, timeout=10)
                            for port in scraped_ports}

    def get(self, port: int, path: str) -> bytes:
        self.connections[port].request("GET", path)
        response = self.connections[port].getresponse()
        body = response.read()
        if response.status != 200:
            raise BenchError(f"{path}: {response.status} {body!r}")
        return body

    def refresh(self) -> None:
        """One period's requests."""
        for path in PAGE_PATHS:
            self.get(self.page_port, path)
        for port in self.connections:
            self.get(port, "/metrics")

    def grants(self) -> int:
        return int(json.loads(self.get(self.page_port, "/api/waits"))["grants"])

    def window(self, refreshing: bool) -> tuple[float, float]:
        """Returns the grants per second in it, and its length."""
        before, start = self.grants(), time.perf_counter()
        if refreshing:
            self.refresh()
        time.sleep(max(0, start + WINDOW_S - time.perf_counter()))
        grants, length_s = self.grants() - before, time.perf_counter() - start
        return grants / length_s, length_s

    def share_lost(self) -> float:
        """Of a period's grants under a steady load, to one refresh. Whole periods differ from each
        other by more than that, so this compares a short window with its two neighbours."""
        before, _ = self.window(False)
        during, length_s = self.window(True)
        after, _ = self.window(False)
        return (1 - during / ((before + after) / 2)) * length_s / PERIOD_S
