"""Measures libzab and its peers at the same work, and sets the ratios against the targets."""
import signal
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from systems import (Result, cluster, fail_over, live_heap_bytes, propose, read_locally, rss_bytes,
                     wait_for)

RUNS = 3
SECONDS = 5
WARM_UP_SECONDS = 40
NODES = 1_000_000


class Row(NamedTuple):
    work: str
    key: str
    figure: str
    target: float  # how many times better than the peer


ROWS = [
    Row("setData", "set", "rate", 20),
    Row("getData", "get", "rate", 25),
    Row("90% reads, 10% writes", "mixed", "rate", 20),
    Row("One write at a time, p50", "lone write", "p50", 1 / 0.6),
    Row("Creating 1 million nodes, p99.9", "create", "p999", 30),
    Row("Memory with those nodes", "memory", "bytes", 1 / 0.6),
    Row("Idle RSS", "idle", "bytes", 20),
    Row("Restart with those nodes", "restart", "p50", 5),
    Row("Leader killed", "killed", "p50", 10),
    Row("Leader frozen", "frozen", "p50", 3),
    Row("Embedded proposals (libraft)", "proposals", "rate", 10),
    Row("Embedded local read", "lone read", "p50", 200),
]

# libzab against itself: the work, its key, and the key of what it may cost twice as much as.
OWN_ROWS = [("A leased read, and a plain one", "leased read", "lone read"),
            ("A page of 100 from 1 million children, and from 1,000", "large page", "small page")]
OWN_FACTOR_MAX = 2

Runs = dict[str, list[Result]]


def record(runs: Runs, system: str, key: str, result: Result) -> None:
    runs.setdefault(key, []).append(result)
    figure = next((row.figure for row in ROWS if row.key == key), "p50")
    print(f"  {system}, {key}: {show(figure, result[figure])}", flush=True)


def measure_steady(system: str, runs: Runs) -> None:
    with cluster(system) as c:
        time.sleep(2)
        for server in c.servers:
            record(runs, system, "idle", {"bytes": rss_bytes(server)})
        c.load("create")
        print(f"  {system} warms up", flush=True)
        for work in ("set", "mixed"):
            c.load(work, seconds=WARM_UP_SECONDS // 2 if system == "ZooKeeper" else 1)
        lone: dict[str, Callable[[], Result]] = {
            "lone write": lambda: c.load("set", on=c.having("leader"), links=1, depth=1, seconds=2),
            "lone read": lambda: c.load("get", on=c.having("leader"), links=1, depth=1, seconds=2)}
        for _ in range(RUNS):
            for work in ("set", "get", "mixed"):
                record(runs, system, work, c.load(work, seconds=SECONDS))
            for key in lone if system == "ZooKeeper" else ["lone write"]:
                record(runs, system, key, lone[key]())
        for key, number in [("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)] * RUNS:
            record(runs, system, key, fail_over(c, number))


def measure_large(system: str, runs: Runs) -> None:
    with cluster(system) as c:
        c.load("create")
        c.load("set", seconds=10 if system == "ZooKeeper" else 1)
        record(runs, system, "create", c.load("create", "/large", count=NODES, folders=1000))
        follower = c.having("follower")
        memory = live_heap_bytes(follower) if system == "ZooKeeper" else c.rss()
        record(runs, system, "memory", {"bytes": memory})
        follower.kill()
        follower.start()
        record(runs, system, "restart", {"p50": 1e6 * wait_for(follower.mode, "it serves again")})


def measure(system: str) -> Runs:
    runs: Runs = {}
    measure_steady(system, runs)
    for _ in range(RUNS):
        measure_large(system, runs)
        if system == "ZooKeeper":
            record(runs, "libraft", "proposals", propose("raft_proposer", SECONDS))
        else:
            record(runs, system, "proposals", propose("zab_proposer", SECONDS))
            for key, result in zip(("lone read", "leased read", "small page", "large page"),
                                   read_locally(), strict=True):
                record(runs, system, key, result)
    return runs


def median(runs: Runs, key: str, figure: str) -> float:
    return statistics.median(result[figure] for result in runs[key])


def show(figure: str, value: float) -> str:
    if figure == "rate":
        return f"{round(value, -2):,.0f}/s"
    if figure == "bytes":
        return f"{value / 1e6:.1f} MB" if value < 1e8 else f"{value / 1e6:,.0f} MB"
    scale, unit = (1e6, "s") if value >= 1e6 else (1e3, "ms") if value >= 1e3 else (1, "µs")
    return f"{value / scale:.3g} {unit}"


def ratio(row: Row, ours: Runs, peers: Runs) -> float:
    quotient = median(ours, row.key, row.figure) / median(peers, row.key, row.figure)
    return quotient if row.figure == "rate" else 1 / quotient


def own_factor(ours: Runs, key: str, base: str) -> float:
    return median(ours, key, "p50") / median(ours, base, "p50")


def all_met(ours: Runs, peers: Runs) -> bool:
    return (all(ratio(row, ours, peers) >= row.target for row in ROWS)
            and all(own_factor(ours, key, base) <= OWN_FACTOR_MAX for _, key, base in OWN_ROWS))


def tables(ours: Runs, peers: Runs) -> list[str]:
    lines = ["| Work | libzab | Peer | Times better | Target | Met |", "|---|--:|--:|--:|--:|---|"]
    for row in ROWS:
        figures = (show(row.figure, median(runs, row.key, row.figure)) for runs in (ours, peers))
        times = ratio(row, ours, peers)
        lines.append(f"| {row.work} | {' | '.join(figures)} | {times:.1f} | {row.target:.3g} | "
                     f"{'yes' if times >= row.target else 'no'} |")
    lines += ["", "| Work | libzab p50 | p99 | CPU per operation | Peer p50 | p99 | CPU |",
              "|---|--:|--:|--:|--:|--:|--:|"]
    for row in ROWS:
        if row.key in ("set", "get", "mixed", "lone write", "create", "proposals"):
            figures = (show(figure, median(runs, row.key, figure))
                       for runs in (ours, peers) for figure in ("p50", "p99", "cpu"))
            lines.append(f"| {row.work.removesuffix(', p50').removesuffix(', p99.9')} | "
                         f"{' | '.join(figures)} |")
    lines += ["", "| Work | First | Second | Times the cost | At most | Met |",
              "|---|--:|--:|--:|--:|---|"]
    for work, key, base in OWN_ROWS:
        figures = (show("p50", median(ours, which, "p50")) for which in (key, base))
        factor = own_factor(ours, key, base)
        lines.append(f"| {work} | {' | '.join(figures)} | {factor:.2f} | {OWN_FACTOR_MAX} | "
                     f"{'yes' if factor <= OWN_FACTOR_MAX else 'no'} |")
    return lines
