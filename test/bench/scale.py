"""Shows how zabd fares with much data, large values, more voters, and over time."""
import sys
import time
from collections.abc import Callable

from options import OPTIONS, repeated, sized, wanted
from systems import Cluster, Result, cluster, cpu_seconds, wait_for
from table import Report, Table, report, show

SOAK_MINUTES = 10


def nodes(c: Cluster, count: int) -> tuple[str, list[Result]]:
    result = c.load("create", "/n", count=count, folders=1000)
    return (f"{show('time', 1e6 / result['rate'])} each, p99.9 {show('time', result['p999'])}, "
            f"{result['rss'] / count:.0f} bytes each"), [result]


def values(c: Cluster, size: int) -> tuple[str, list[Result]]:
    depth = 64 if size < 100_000 else 2
    c.load("create", "/n", count=24, bytes=size, depth=depth)
    results = [c.load(work, "/n", count=24, bytes=size, depth=depth, seconds=repeated(3))
               for work in ("set", "get")]
    rates = (result["rate"] * size / 1e6 for result in results)
    return "write {:,.0f} MB/s, read {:,.0f} MB/s".format(*rates), results


def writes(c: Cluster, _: int) -> tuple[str, list[Result]]:
    result = c.load("set", seconds=repeated(3))
    return f"{show('rate', result['rate'])}, {show('time', result['cpu'])} of CPU each", [result]


def catch_up(c: Cluster, count: int) -> tuple[str, list[Result]]:
    """The follower misses `count` creations, and comes back while the others are at full load."""
    follower = c.having("follower")
    follower.kill()
    c.load("create", "/n", count=count, folders=1000)
    load_seconds = 3 if OPTIONS.quick else 12
    with c.observed() as seen:
        load = c.begin("set", "/keys", c.running(), seconds=load_seconds)
        time.sleep(1)
        follower.start()
        seconds = wait_for(follower.mode, "the follower serves")
        rate = c.finish(load)["rate"]
    if seconds > load_seconds - 1:
        sys.exit("the follower caught up only when the load ended")
    return f"{show('time', 1e6 * seconds)}, with {show('rate', rate)} of writes", [seen]


SIZES: list[tuple[str, Callable[[Cluster, int], tuple[str, list[Result]]], int, int]] = [
    ("Creating, by znodes", nodes, 1_000_000, 10_000_000),
    ("Values, by bytes", values, 1_000, 1_000_000),
    ("setData, by voters", writes, 3, 5),
    ("A follower catches up under load, by znodes", catch_up, 100_000, 1_000_000),
]


def idle_share() -> float:
    with cluster("zabd") as c:
        before = cpu_seconds(c.servers)
        time.sleep(repeated(20))
        return (cpu_seconds(c.servers) - before) / repeated(20)


def run() -> Report:
    table = Table("From", "Cost", "To", "Cost")
    for work, measure, *sizes in (row for row in SIZES if wanted(row[0])):
        cells, results = [], []
        for size in map(sized, sizes):
            with cluster("zabd", voters=size if measure is writes else 3) as c:
                c.load("create")
                cost, seen = measure(c, size)
            cells += [f"{size:,}", cost]
            results += seen
        table.add(work, cells, results)
    lines = table.lines()
    if wanted("Three idle members"):
        lines += [f"Three idle members together use {idle_share():.2%} of one core.", ""]
    return lines, table.all_met


def soak() -> Report:
    table = Table("Writes", "Most RSS", "Most disk")
    if not wanted("Overwrites"):
        return report(table)
    with cluster("zabd") as c:
        c.load("create")
        for minute in range(0, repeated(SOAK_MINUTES), 2):
            with c.observed() as seen:
                load = c.begin("set", "/keys", c.servers, seconds=repeated(120))
                samples = []
                for _ in range(repeated(230)):
                    time.sleep(0.5)
                    samples.append((c.rss(), c.disk_bytes()))
                rate = show("rate", c.finish(load)["rate"])
            rss, disk = (show("bytes", max(column)) for column in zip(*samples))
            table.add(f"Overwrites, minutes {minute} to {minute + 2}", [rate, rss, disk], [seen])
    return report(table)
