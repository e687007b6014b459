"""The rows of the lock benchmark, their targets, and the report."""
import dataclasses
import statistics
from typing import Any

Samples = dict[str, dict[str, list[float]]]  # By row, then by system: one figure for each round.
Report = dict[str, Any]


@dataclasses.dataclass
class Row:
    title: str
    higher_is_better: bool = False
    factors: dict[str, float] = dataclasses.field(default_factory=dict)  # To beat each peer by.
    limit: float | None = None  # The worst figure that will do.


ROWS = {
    "p50": Row("cycle, 1 client, p50 (µs)", factors={"zookeeper": 5, "etcd": 5}),
    "p99": Row("cycle, 1 client, p99 (µs)", factors={"zookeeper": 5, "etcd": 5}),
    "throughput": Row("cycles/s, 64 clients", True, {"zookeeper": 12, "redis-wait": 1.5}),
    "handoffs": Row("hand-offs/s, 16 clients, one name", True, {"zookeeper": 8}),
    "killed": Row("coordinator killed → next grant (ms)", factors={"zookeeper": 10}),
    "hung": Row("coordinator hung → next grant (ms)", limit=1000),
    "holder": Row("wrapper killed → next holder runs (ms)", factors={"etcd": 50}),
    "standby": Row("leader's command ends → standby's runs (ms)", limit=50),
    "command": Row("`lock x true` (ms)", factors={"etcd": 3}),
    "tls": Row("cycles/s with TLS (% of plaintext)", True, limit=80),
    "key_command": Row("`lock x true`, baton with a key (ms)", factors={"etcd": 2}),
    "certificate_command": Row("`lock x true`, baton with certificates (ms)", factors={"etcd": 2}),
    "page": Row("cycles/s while monitored (% of unwatched)", True, limit=97),
    "page_cpu": Row("coordinator's CPU for being monitored (% of a core)", limit=3),
    "idle": Row("idle memory of a node (MB)", limit=8),
    "memory": Row("bytes per lock, at a million", limit=200),
}


def judge(row: Row, samples: dict[str, list[float]]) -> Report:
    """A ratio says how many times better baton is than that system."""
    medians = {system: statistics.median(figures) for system, figures in samples.items()}
    ours = medians.get("baton")
    ratios = {system: ours / theirs if row.higher_is_better else theirs / ours
              for system, theirs in medians.items() if ours and theirs and system != "baton"}
    targets = [{"target": f"{factor:g}× {peer}", "met": ratios[peer] >= factor}
               for peer, factor in row.factors.items() if peer in ratios]
    if row.limit is not None and ours is not None:
        side, met = (("least", ours >= row.limit) if row.higher_is_better
                     else ("most", ours <= row.limit))
        targets.append({"target": f"at {side} {row.limit:g}", "met": met})
    return {"title": row.title, "samples": samples, "medians": medians, "ratios": ratios,
            "targets": targets}


def make_report(samples: Samples) -> Report:
    return {key: judge(row, samples[key]) for key, row in ROWS.items() if key in samples}


def show(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


def cell(row: Report, system: str) -> str:
    if system not in row["medians"]:
        return "–"
    ratio = f" ({show(row['ratios'][system])}×)" if system in row["ratios"] else ""
    return show(row["medians"][system]) + ratio


def lay_out(table: list[list[str]]) -> str:
    """As a Markdown table. The first row is its head."""
    widths = [max(map(len, column)) for column in zip(*table)]
    rows = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in rows)


def markdown(report: Report, systems: list[str]) -> str:
    table = [["", *systems, "target"]]
    for row in report.values():
        verdicts = [f"{t['target']}: {'met' if t['met'] else 'MISSED'}" for t in row["targets"]]
        table.append([row["title"], *(cell(row, s) for s in systems), "; ".join(verdicts)])
    return lay_out(table) + "\n\nMedians. In brackets: how many times better baton is."
