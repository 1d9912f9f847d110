"""Clients that keep an ensemble busy, or watch how it answers, while a test slows it down."""
import re
import time
from pathlib import Path

import raw
from faults import spawn
from harness import wait_until

NO_NODE, PING_XID = -101, -2


def answer(link):
    """The next reply, past the ping replies that a server sends to a client that waits."""
    while (reply := link.reply()) and reply.xid == PING_XID:
        pass
    if reply is None:
        raise ConnectionError("the server closed the connection")
    return reply


def ask(link, *request, allowed=(0,)):
    link.send(raw.request(1, *request))
    reply = answer(link)
    assert reply.error in allowed, reply
    return reply


class Probe:
    """Repeats `step` on a raw connection within a `with` block, which fails if any step did."""

    def __init__(self, link):
        self.link = link
        self.replies = 0
        self.failure = None
        self.stopping = False

    def __enter__(self):
        self.thread = spawn(self._run)
        return self

    def _run(self):
        try:
            while not self.stopping:
                self.step()
                self.replies += 1
        except (AssertionError, OSError, ValueError) as failure:
            self.failure = failure

    def __exit__(self, failed, *_):
        self.stopping = True
        if not failed:
            self.thread.join()
            assert self.failure is None, (
                f"the {type(self).__name__} with T = {self.link.session.timeout_ms} ms failed "
                f"after {self.replies} replies: {self.failure!r}")


class Reader(Probe):
    """Reads ten times a second, and notes its longest wait."""
    longest_wait = 0

    def step(self):
        began = time.monotonic()
        ask(self.link, raw.EXISTS, "/", False)
        self.longest_wait = max(self.longest_wait, time.monotonic() - began)
        time.sleep(0.1)


class Writer(Probe):
    """Overwrites one znode every `pause` seconds, with up to `window` writes unanswered."""

    def __init__(self, link, size=1, window=1, pause=0.1):
        super().__init__(link)
        path = f"/writer{link.session.id}"
        link.ok(*raw.create(path))
        self.request = raw.request(1, raw.SET_DATA, path, raw.sized(bytes(size)), -1)
        self.window, self.pause = window, pause
        self.unanswered = 0
        self.due = 0

    def step(self):
        while self.unanswered < self.window:
            now = time.monotonic()
            time.sleep(max(0, self.due - now))
            self.due = max(self.due, now) + self.pause
            self.link.send(self.request)
            self.unanswered += 1
        assert answer(self.link).error == 0
        self.unanswered -= 1


def seconds_until(condition, limit, what):
    """Returns how long `condition` took to come true, which must be within `limit` seconds."""
    began = time.monotonic()
    wait_until(lambda: condition() or time.monotonic() > began + limit, what)
    seconds = time.monotonic() - began
    assert seconds <= limit, f"{limit} s passed before {what}"
    return seconds


def exists(link, path):
    return ask(link, raw.EXISTS, path, False, allowed=(0, NO_NODE)).error == 0


def epoch_of(link):
    """Writes, and returns the epoch of the write."""
    return ask(link, *raw.create("/epoch", flags=2)).zxid >> 32


def peak_megabytes(process):
    status = Path(f"/proc/{process.child.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) // 1024
