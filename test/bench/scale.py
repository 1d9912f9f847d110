"""Shows that zabd's cost grows no faster than the work, and that it stays flat over time."""
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from compare import show
from systems import Cluster, Result, cluster, cpu_seconds, wait_for

SOAK_MINUTES = 10


@contextmanager
def calm(voters: int = 3) -> Iterator[Cluster]:
    """An ensemble that must end in the epoch in which it began."""
    with cluster("zabd", "maxClientCnxns=0", voters=voters) as c:
        c.load("create")
        epoch = c.epoch()
        yield c
        if c.epoch() != epoch:
            sys.exit(f"the work caused an election:\n{c.servers[0].output()}")


def each(result: Result) -> str:
    return f"{show('time', 1e6 / result['rate'])} each"


def nodes(c: Cluster, count: int) -> str:
    result = c.load("create", "/n", count=count, folders=1000)
    return (f"{each(result)}, p99.9 {show('time', result['p999'])}, "
            f"{result['rss'] / count:.0f} bytes each")


def children(c: Cluster, count: int) -> str:
    created = c.load("create", "/n", count=count, folders=1)
    return f"create {each(created)}, list {each(c.load('list', '/n', count=count, links=1))}"


def connections(c: Cluster, count: int) -> str:
    before = c.rss()
    result = c.load("get", on=c.servers[0], links=count, depth=1, seconds=3)
    return f"a read {each(result)}, {(result['rss'] - before) / count:,.0f} bytes each"


def watches(c: Cluster, count: int) -> str:
    before = c.load("create", "/n", count=count, folders=1000)["rss"]
    result = c.load("watch", "/n", on=c.servers[0], count=count, folders=1000)
    return f"{each(result)}, {(result['rss'] - before) / count:.0f} bytes each"


def watchers(c: Cluster, count: int) -> str:
    return each(c.load("herd", on=c.servers[0], links=count))


def ephemerals(c: Cluster, count: int) -> str:
    return each(c.load("ephemerals", "/n", count=count, links=1, depth=768))


def values(c: Cluster, size: int) -> str:
    depth = 64 if size < 100_000 else 2
    c.load("create", "/n", count=24, bytes=size, depth=depth)
    rates = (c.load(work, "/n", count=24, bytes=size, depth=depth, seconds=3)["rate"] * size / 1e6
             for work in ("set", "get"))
    return "write {:,.0f} MB/s, read {:,.0f} MB/s".format(*rates)


def writes(c: Cluster, _: int) -> str:
    result = c.load("set", seconds=3)
    return f"{show('rate', result['rate'])}, {show('time', result['cpu'])} of CPU each"


def catch_up(c: Cluster, count: int) -> str:
    """The follower misses `count` creations, and comes back while the others are at full load."""
    follower = c.having("follower")
    follower.kill()
    c.servers.remove(follower)
    try:
        c.load("create", "/n", count=count, folders=1000)
        load = c.begin("set", "/keys", c.servers, seconds=12)
        time.sleep(1)
        follower.start()
        seconds = wait_for(follower.mode, "the follower serves")
        result = c.finish(load)
    finally:
        c.servers.append(follower)
    if seconds > 11:
        sys.exit("the follower caught up only when the load ended")
    return f"{show('time', 1e6 * seconds)}, with {show('rate', result['rate'])} of writes"


SIZES: list[tuple[str, Callable[[Cluster, int], str], int, int]] = [
    ("Nodes", nodes, 1_000_000, 10_000_000),
    ("Children of one node", children, 100_000, 1_000_000),
    ("Connections", connections, 1_000, 10_000),
    ("Watches", watches, 100_000, 1_000_000),
    ("Watchers woken by one change", watchers, 1_000, 10_000),
    ("Ephemerals of a session that ends", ephemerals, 10_000, 100_000),
    ("Bytes in a value", values, 1_000, 1_000_000),
    ("Voters", writes, 3, 5),
    ("Nodes that a follower catches up on under load", catch_up, 100_000, 1_000_000),
]


def scale() -> list[str]:
    lines = ["| What grows | From | Cost | To | Cost |", "|---|--:|---|--:|---|"]
    for name, measure, *sizes in SIZES:
        cells = [name]
        for size in sizes:
            with calm(voters=size if measure is writes else 3) as c:
                cells += [f"{size:,}", measure(c, size)]
            print(f"  {name}, {cells[-2]}: {cells[-1]}", flush=True)
        lines.append(f"| {' | '.join(cells)} |")
    with calm() as c:
        before = cpu_seconds(c.servers)
        time.sleep(20)
        idle = (cpu_seconds(c.servers) - before) / 20
    return [*lines, "", f"Three idle members together use {idle:.2%} of one core."]


def soak() -> list[str]:
    lines = ["| Minutes | Writes | Most RSS | Most disk |", "|---|--:|--:|--:|"]
    with calm() as c:
        for minute in range(0, SOAK_MINUTES, 2):
            load = c.begin("set", "/keys", c.servers, seconds=120)
            samples = []
            for _ in range(230):
                time.sleep(0.5)
                samples.append((c.rss(), c.disk_bytes()))
            rss, disk = (show("bytes", max(column)) for column in zip(*samples))
            rate = show("rate", c.finish(load)["rate"])
            lines.append(f"| {minute} to {minute + 2} | {rate} | {rss} | {disk} |")
            print(f"  {lines[-1]}", flush=True)
    return lines
