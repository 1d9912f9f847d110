"""Shows that no work holds a member's loop for long, or causes an election."""
import time
from collections.abc import Callable
from functools import partial

from options import sized, wanted
from systems import Result, cluster, embedded
from table import LARGEST_REQUEST_TURN_MAX_US, TURN_MAX_US, Report, Table, report, show

MILLION = sized(1_000_000)
CLIENTS = sized(10_000)


def herd() -> Result:
    with cluster("zabd") as c:
        c.load("create")
        result = c.load("herd", on=c.having("leader"), links=CLIENTS, depth=32)
        return result | {"figure": 1e6 * result["seconds"]}


def count_watches() -> Result:
    with cluster("zabd") as c:
        c.load("create", "/n", count=MILLION, folders=1000)
        leader = c.having("leader")
        load = c.begin("watch", "/n", [leader], count=MILLION, folders=1000)
        c.await_result(load)
        with c.observed() as result:
            start = time.monotonic()
            answer = leader.word("wchs")
            result["figure"] = 1e6 * (time.monotonic() - start)
        c.release(load)
        assert f"Total watches:{MILLION}" in answer, answer
        return result


ROWS: list[tuple[str, Callable[[], Result]]] = [
    ("200 linearizable lists of 100,000 children",
     partial(embedded, "linearizable-lists", sized(100_000))),
    ("200 lists of 100,000 children ahead of a write",
     partial(embedded, "lists-before-write", sized(100_000))),
    ("A session ends with 1 million watches", partial(embedded, "end-watches", MILLION)),
    ("A session ends with 1 million ephemerals", partial(embedded, "end-ephemerals", MILLION)),
    ("A multi of 1,000 checks, with 951 ACL entries and 64 identities",
     partial(embedded, "guarded-checks", CLIENTS // 10)),
    ("A cache starts on 1 million znodes", partial(embedded, "whole-cache", MILLION)),
    ("A cache of depth 2 starts above 1 million znodes",
     partial(embedded, "shallow-cache", MILLION)),
    ("32 writes that each wake 10,000 clients", herd),
    ("`wchs` with 1 million watches", count_watches),
]

# Single requests at the limits of <zab/session.h>. The size divides the limit.
LARGEST_ROWS: list[tuple[str, Callable[[], Result]]] = [
    ("The largest multi of creates", partial(embedded, "largest-multi", 1_000_000 // MILLION)),
    ("The largest value", partial(embedded, "largest-value", 1_000_000 // MILLION)),
]


def run() -> Report:
    table = Table("In all", "A turn may take")
    for rows, limit in (ROWS, TURN_MAX_US), (LARGEST_ROWS, LARGEST_REQUEST_TURN_MAX_US):
        for work, measure in rows:
            if wanted(work):
                result = measure()
                cells = [show("time", result["figure"]), show("time", limit)]
                table.add(work, cells, [result], turn_max_us=limit)
    return report(table)
