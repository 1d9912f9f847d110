"""Measures libzab and its peers at the same work, and sets the figures against the targets.

Each system is started once, and its rows share the warm-up and the million znodes. Results are
kept by key, and only the keys that the chosen rows need are measured.
"""
import signal
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from options import repeated, sized, wanted
from systems import (BUILD, Cluster, Result, bare_disk, cluster, embedded, fail_over, idle_servers,
                     live_heap_bytes, propose, restart, rss_bytes)
from table import Report, Table, head, line, median, report, show

RUNS = repeated(3)
SECONDS = repeated(3)
WARM_UP_SECONDS = 40
MILLION = sized(1_000_000)
DISK_SHARE = 0.8

COLD = {"root": "/large", "count": MILLION, "folders": 1000}
KILOBYTE = {"root": "/kilobyte", "bytes": 1024}
CROWD = {"links": 300, "depth": 1}

HOT_LOADS = {"set": ("set", {}), "get": ("get", {}), "mixed": ("mixed", {}),
             "kilobyte": ("set", KILOBYTE), "crowd": ("mixed", CROWD)}
COLD_LOADS = {"cold set": ("set", COLD), "cold get": ("get", COLD)}
LONE_LOADS = {"lone write": "set", "lone read": "get"}
FAIL_OVERS = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}
LARGE_KEYS = {"create", "memory", "restart", *COLD_LOADS}
SERVER_KEYS = {"idle", *HOT_LOADS, *LONE_LOADS, *FAIL_OVERS, *LARGE_KEYS}

EMBEDDED = {"local read": ("plain-read", 1000), "cold local read": ("plain-read", MILLION),
            "leased read": ("leased-read", 1000), "view": ("view-look-up", MILLION),
            "one thread": ("own-sessions", 1), "two threads": ("own-sessions", 2),
            "two sharing": ("shared-session", 2), "beside a writer": ("beside-writer", 1)}


class Row(NamedTuple):
    """libzab against a peer."""
    work: str
    key: str
    figure: str
    target: float  # how many times better than the peer; 0 for no target
    peer_key: str = ""  # if it differs


ROWS = [
    Row("setData on hot keys", "set", "rate", 30),
    Row("getData on hot keys", "get", "rate", 25),
    Row("90% reads on hot keys", "mixed", "rate", 30),
    Row("setData at random among 1 million", "cold set", "rate", 25),
    Row("getData at random among 1 million", "cold get", "rate", 35),
    Row("Creating 1 million", "create", "rate", 25),
    Row("Creating 1 million, p99.9", "create", "p999", 30),
    Row("setData of 1 KB", "kilobyte", "rate", 12),
    Row("One write at a time, p50", "lone write", "p50", 1 / 0.4),
    Row("300 clients, one request each", "crowd", "rate", 0),
    Row("Memory with 1 million znodes", "memory", "bytes", 1 / 0.6),
    Row("Idle RSS", "idle", "bytes", 20),
    Row("Restart with 1 million znodes", "restart", "p50", 5),
    Row("Leader killed", "killed", "p50", 10),
    Row("Leader frozen", "frozen", "p50", 3),
    Row("Embedded proposals (libraft)", "proposals", "rate", 10),
    Row("Embedded local read", "local read", "p50", 200, "lone read"),
]


class OwnRow(NamedTuple):
    """A figure of libzab's, or with `base` its ratio to another."""
    work: str
    key: str
    figure: str
    base: str = ""
    least: float = 0
    most: float = 0


OWN_ROWS = [
    OwnRow("CPU for a setData on hot keys", "set", "cpu", most=2),
    OwnRow("setData of 1 KB, to what the bare disk takes", "kilobyte", "rate", "disk"),
    OwnRow("setData with a secret, to without", "sealed", "rate", "plain", least=0.8),
    OwnRow("300 clients, to a server that does no work", "crowd", "rate", "no work", least=0.95),
    OwnRow("RSS with 1 million znodes", "memory", "bytes", most=190e6),
    OwnRow("Time to restart with 1 million znodes", "restart", "p50", most=350e3),
    OwnRow("Embedded reads from two threads, to one", "two threads", "rate", "one thread",
           least=1.8),
    OwnRow("Embedded reads from two threads on one session, to one", "two sharing", "rate",
           "one thread", least=1.8),
    OwnRow("Embedded reads on a session that keeps writing", "beside a writer", "rate"),
    OwnRow("An embedded read at random among 1 million", "cold local read", "p50"),
    OwnRow("A view's look-up at random among 1 million", "view", "p50", most=5.3 / 5),
    OwnRow("A leased read's time, to a plain one's", "leased read", "p50", "local read", most=2),
]


class Runs(dict[str, list[Result]]):
    """One system's results, by key."""

    def __init__(self, system: str, needed: set[str]) -> None:
        super().__init__()
        self.system = system
        self.needed = needed

    def record(self, key: str, measure: Callable[[], Result]) -> None:
        if key in self.needed:
            result = measure()
            self.setdefault(key, []).append(result)
            figure = next((row.figure for row in (*ROWS, *OWN_ROWS) if row.key == key), "rate")
            print(f"  {self.system}, {key}: {show(figure, result[figure])}", flush=True)


def measure_hot(c: Cluster, runs: Runs) -> None:
    c.load("create", **KILOBYTE)
    for _ in range(RUNS):
        for key, (work, settings) in HOT_LOADS.items():
            runs.record(key, partial(c.load, work, seconds=SECONDS, **settings))
        runs.record("no work", partial(idle_servers, "mixed", seconds=SECONDS, **CROWD))
        runs.record("disk", partial(bare_disk, KILOBYTE["bytes"], SECONDS))
        for key, work in LONE_LOADS.items():
            runs.record(key, partial(c.load, work, on=c.having("leader"), links=1, depth=1,
                                     seconds=repeated(2)))


def measure_large(c: Cluster, runs: Runs) -> None:
    runs.needed.add("create")
    runs.record("create", partial(c.load, "create", **COLD))
    follower = c.having("follower")
    runs.record("memory", lambda: runs["create"][0] | {
        "bytes": live_heap_bytes(follower) if c.system == "ZooKeeper" else c.rss()})
    for _ in range(RUNS):
        for key, (work, settings) in COLD_LOADS.items():
            runs.record(key, partial(c.load, work, seconds=SECONDS, **settings))
    for _ in range(RUNS):
        runs.record("restart", partial(restart, c, follower))


def measure_servers(runs: Runs) -> None:
    """Fail-overs come before the warm-up, since a JVM that is killed loses its warmth."""
    with cluster(runs.system) as c:
        with c.observed() as seen:
            time.sleep(repeated(2))
        for server in c.servers:
            runs.record("idle", lambda: seen | {"bytes": rss_bytes(server)})
        c.load("create")
        for key, number in [*FAIL_OVERS.items()] * RUNS:
            runs.record(key, partial(fail_over, c, number))
        if not runs.needed & SERVER_KEYS - {"idle", *FAIL_OVERS}:
            return
        print(f"  {runs.system} warms up", flush=True)
        for work in ("set", "mixed"):
            c.load(work, seconds=repeated(WARM_UP_SECONDS // 2) if c.system == "ZooKeeper" else 1)
        measure_hot(c, runs)
        if runs.needed & LARGE_KEYS:
            measure_large(c, runs)


def measure_secret(runs: Runs) -> None:
    """Each run has a fresh ensemble, and the two kinds take turns."""
    secret = BUILD / "bench-secret"
    secret.touch(0o600)
    secret.write_text("a secret for the benchmark")
    for key, extra in [("plain", ()), ("sealed", (f"peerSecretFile={secret}",))] * RUNS:
        with cluster("zabd", extra=extra) as c:
            c.load("create")
            c.load("set", seconds=1)
            runs.record(key, partial(c.load, "set", seconds=SECONDS))


def read_locally(work: str, size: int) -> Result:
    result = embedded(work, size)
    return result | {"p50": result["figure"], "rate": 1e6 / result["figure"]}


def measure(runs: Runs, proposer: str) -> Runs:
    if runs.needed & SERVER_KEYS:
        measure_servers(runs)
    if "sealed" in runs.needed:
        measure_secret(runs)
    for _ in range(RUNS):
        runs.record("proposals", partial(propose, proposer, SECONDS))
        for key, (work, size) in EMBEDDED.items():
            runs.record(key, partial(read_locally, work, size))
    return runs


class Bar(NamedTuple):
    work: str
    times: float
    target: float


def against_peers(rows: list[Row], ours: Runs, peers: Runs) -> tuple[Table, list[Bar]]:
    table, bars = Table("libzab", "Peer", "Times better", "Target"), []
    for row in rows:
        own = median(ours[row.key], row.figure)
        other = median(peers[row.peer_key or row.key], row.figure)
        times = own / other if row.figure == "rate" else other / own
        on_target, target = times >= row.target, f"{row.target:.3g}" if row.target else ""
        if row.key == "kilobyte":
            on_target |= own >= DISK_SHARE * median(ours["disk"], "rate")
            target += f", or {DISK_SHARE:.0%} of the disk"
        cells = [show(row.figure, own), show(row.figure, other), f"{times:.1f}", target]
        table.add(row.work, cells, ours[row.key], on_target, may_elect=row.key in FAIL_OVERS)
        bars.append(Bar(row.work, times, row.target))
    return table, bars


def on_its_own(rows: list[OwnRow], ours: Runs) -> Table:
    table = Table("Figure", "Target")
    for row in rows:
        value, unit = median(ours[row.key], row.figure), row.figure
        text = show(unit, value)
        if row.base:
            base = median(ours[row.base], row.figure)
            text = f"{text} to {show(unit, base)}: {show('times', value / base)}"
            value, unit = value / base, "times"
        bounds = [f"at {word} {show(unit, bound)}"
                  for word, bound in (("least", row.least), ("most", row.most)) if bound]
        table.add(row.work, [text, "".join(bounds)], ours[row.key],
                  row.least <= value <= (row.most or value))
    return table


def latencies(rows: list[Row], ours: Runs, peers: Runs) -> list[str]:
    lines = [line(row.work.removesuffix(", p50"),
                  *(show(figure, median(runs[row.key], figure))
                    for runs in (ours, peers) for figure in ("p50", "p99", "cpu")))
             for row in rows if row.figure == "rate" or row.key == "lone write"]
    columns = head("Work", "libzab p50", "p99", "CPU per operation", "Peer p50", "p99", "CPU")
    return [*columns, *lines, ""] if lines else []


def run() -> tuple[Report, list[Bar]]:
    rows = [row for row in ROWS if wanted(row.work)]
    own_rows = [row for row in OWN_ROWS if wanted(row.work)]
    needed = {row.key for row in (*rows, *own_rows)} | {row.base for row in own_rows}
    if "kilobyte" in needed:
        needed.add("disk")
    peers = measure(Runs("ZooKeeper", {row.peer_key or row.key for row in rows}), "raft_proposer")
    ours = measure(Runs("zabd", needed), "zab_proposer")
    table, bars = against_peers(rows, ours, peers)
    lines, all_met = report(table, on_its_own(own_rows, ours))
    return ([*lines, *latencies(rows, ours, peers)], all_met), bars
