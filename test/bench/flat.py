"""Shows that cost follows the job: the same work at two sizes, and some whole jobs."""
import math
import subprocess
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from options import repeated, sized, wanted
from systems import BUILD, Result, cluster, embedded
from table import LARGEST_REQUEST_TURN_MAX_US, TURN_MAX_US, Report, Table, report, show

PIPELINED = 1 / 5


def each(result: Result) -> Result:
    return result | {"figure": 1e6 / result["rate"]}


def create_children(count: int) -> Result:
    with cluster("zabd") as c:
        return each(c.load("create", "/n", count=count, folders=1))


def in_one_folder(work: str, count: int) -> Result:
    with cluster("zabd") as c:
        c.load("create", "/n", count=count, folders=1)
        return each(c.load(work, "/n", count=count, folders=1, links=1, seconds=1))


def connections(count: int) -> Result:
    with cluster("zabd") as c:
        before = c.load("create")["rss"]
        result = c.load("get", on=c.servers[0], links=count, depth=1, seconds=repeated(2))
        return each(result) | {"held": (result["rss"] - before) / count}


def watches(count: int) -> Result:
    with cluster("zabd") as c:
        before = c.load("create", "/n", count=count, folders=1000)["rss"]
        result = c.load("watch", "/n", on=c.servers[0], count=count, folders=1000)
        return each(result) | {"held": (result["rss"] - before) / count}


def print_tree(count: int) -> Result:
    with cluster("zabd") as c:
        c.load("create", "/n", count=count, folders=1000)
        command = [BUILD / "zabctl", "--server", c.servers[0].address, "tree", "/n"]
        with c.observed() as result:
            start = time.monotonic()
            paths = subprocess.check_output(command, timeout=300)
            result["figure"] = 1e6 * (time.monotonic() - start)
        assert paths.count(b"\n") == 1 + 1000 + count
        return result


def of(work: str) -> Callable[[int], Result]:
    return partial(embedded, work)


class Row(NamedTuple):
    work: str
    measure: Callable[[int], Result]
    small: int
    large: int
    figure: str = "time"
    factor_max: float = 3
    turn_max_us: float = TURN_MAX_US


CROWDS = {
    "queue-items": "A put and a take, by items in the queue",
    "readers": "A read lock, by holders",
    "permits": "A permit, by holders",
    "group": "Joining and leaving a group, by members",
    "observe": "Observing an election, by candidates",
    "other-locks": "A lock, by the session's other locks",
    "barrier": "Passing a barrier, by parties",
    "sessions": "Opening and ending a session, by sessions",
    "cached-znodes": "A write under a cache, by its znodes",
    "caches": "A write under a cache, by caches",
    "quotas": "A write under a quota, by quotas",
    "descendants": "A count of descendants, by descendants",
    "distinct-acls": "Setting an ACL, by distinct ACLs",
    "other-watchers": "Adding and removing a watch, by watchers",
    "ttls": "A create with a TTL, by TTLs",
    "multi": "An operation, by operations in its multi",
}

ROWS = [
    Row("A write, by child watches on its parent", of("beside-child-watches"), 10, 10_000),
    Row("A write, by range watches beside it", of("beside-ranges"), 10, 10_000),
    Row("setWatches of one child watch, by children", partial(in_one_folder, "restore"),
        1_000, 100_000),
    Row("An add to a counter, by adders", of("counter"), 1, 1_000, "logged writes"),
    Row("Joining a lock, by waiters", of("join-lock"), 100, 10_000),
    Row("Handing over a lock, by waiters", of("hand-over-lock"), 100, 10_000),
    Row("Resuming a quiet continuous watch, by past changes", of("resume-quiet"), 1_000, 100_000),
    Row("A create, by ACL entries", of("create-under-acl"), 1, 100),
    Row("A change in the watch history, by ACL entries", of("history-under-acl"), 1, 100, "bytes"),
    Row("A page of 100, by children", of("page"), 1_000, 1_000_000, factor_max=2),
    Row("A create, by siblings", create_children, 100_000, 1_000_000),
    Row("A name in a list, by children", partial(in_one_folder, "list"), 100_000, 1_000_000,
        turn_max_us=LARGEST_REQUEST_TURN_MAX_US),
    Row("A read, by connections", connections, 1_000, 10_000),
    Row("Setting a watch, by watches", watches, 100_000, 1_000_000),
    *(Row(text, of(work), 70, 7_000) for work, text in CROWDS.items()),
    Row("A remote `ZAB_ADD_WATCH`, by requests in flight", of("remote-watches"), 1, 100,
        factor_max=PIPELINED),
    Row("Linearizable reads between writes, by requests in flight", of("local-mix"), 1, 100,
        factor_max=PIPELINED),
    Row("Remote linearizable reads between writes, by requests in flight", of("remote-mix"), 1, 100,
        factor_max=PIPELINED),
]

# The work, how to measure it, its size, its figure, and the most that this may be.
JOBS: list[tuple[str, Callable[[int], Result], int, str, float]] = [
    ("`zabctl tree` of 1 million znodes", print_tree, 1_000_000, "time", 3e6),
    ("A recursive delete of 10,000 znodes in folders of 4", of("delete-subtree"), 10_000, "time",
     1e5),
    ("A take from a queue", of("take"), 1_000, "logged writes", 3),
    ("Getting and releasing a permit", of("permit"), 1_000, "logged writes", 3),
]

# What consistent caches cost a write: the work, and the most that 100 holders may multiply it by.
HOLDERS = [
    ("A write under consistent caches", "under-holders", math.inf),
    ("A write under consistent caches, 100 in flight", "many-under-holders", math.inf),
    ("A write beside consistent caches", "beside-holders", 1.5),
    ("A write beside consistent caches, 100 in flight", "many-beside-holders", 1.5),
]


def cost(figure: str, result: Result) -> str:
    held = f", {show('bytes', result['held'])} each" if "held" in result else ""
    return show(figure, result["figure"]) + held


def run() -> Report:
    sizes = Table("From", "Cost", "To", "Cost", "Factor", "At most")
    for row in (row for row in ROWS if wanted(row.work)):
        counts = min(sized(row.small), sized(row.large)), sized(row.large)
        small, large = (row.measure(count) for count in counts)
        factor = large["figure"] / small["figure"]
        cells = [f"{counts[0]:,}", cost(row.figure, small), f"{counts[1]:,}",
                 cost(row.figure, large), f"{factor:.2f}", f"{row.factor_max:g}"]
        sizes.add(row.work, cells, [small, large], factor <= row.factor_max, row.turn_max_us)
    jobs = Table("Cost", "At most")
    for work, measure, size, figure, most in JOBS:
        if wanted(work):
            result = measure(sized(size))
            jobs.add(work, [cost(figure, result), show(figure, most)], [result],
                     result["figure"] <= most)
    holders = Table("No holder", "1 holder", "100 holders")
    for work, name, factor_max in (row for row in HOLDERS if wanted(row[0])):
        results = [embedded(name, count) for count in (0, 1, 100)]
        holders.add(work, [cost("time", result) for result in results], results,
                    results[-1]["figure"] <= factor_max * results[0]["figure"])
    return report(sizes, jobs, holders)
