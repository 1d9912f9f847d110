"""Seeded random requests, good and bad, from several sessions, for zabd and ZooKeeper alike.

Every allowance for a difference goes through `differs`, by its name in docs/zookeeper.md."""
import argparse
import base64
import hashlib
import itertools
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import raw
import reference
from harness import Lab
from raw import long, pack, sized
from twins import Mismatch, Twins

CLIENTS, ADMIN, VISITOR = range(4), "admin", "visitor"
ROUND, WORKERS = 100000, 5  # a round of requests mostly waits for replies
NULL = pack(-1)
CREDENTIALS = ["ann:1", "ann:2", "bob:1", "bob", "", "a:b:c", "é:é"]
NAMES = ["a", "a", "a", "b", "b", "c"]
ODD_NAMES = [name.encode() for name in [
    "", ".", "..", "...", ".a", "a.", " ", "a b", "\x01", "\x1f", "~", "\x7f", "\x9f", "\xa0", "é",
    "\ud7ff", "\ue000", "\uf8ff", "\uf900", "\uffef", "\ufff0", "\U0001f600", "a\0", "zookeeper",
    "n" * 300]] + [b"\xff", b"\xc0\xaf", b"\xe2\x82"]
ODD_PATHS = [b"", b"/", b"/", b"a", b"a/b", b"//", b"//a", b"/a//b", b"/zookeeper",
             b"/zookeeper/config", b"/zookeeper/config/a", b"/zookeeper/"]
QUOTA, LIMITED = "/zookeeper/quota/c", b"/c"
UNWATCHED = "/unwatched"
ONE_SHOT, PERSISTENT, RECURSIVE = 3, 4, 5  # as the types of removeWatches that match them
CREATES = [raw.CREATE, raw.CREATE2, raw.CREATE_CONTAINER, raw.CREATE_TTL]
WATCHING_READS = [raw.GET_DATA, raw.GET_DATA, raw.GET_CHILDREN, raw.GET_CHILDREN2]
USUAL_FLAGS = {raw.CREATE_CONTAINER: [4], raw.CREATE_TTL: [5, 5, 6]}
# Nothing may expire by itself, since the two would not do it at the same moment.
SETTINGS = ["enforceQuota=true", "maxSessionTimeout=3600000", "minSessionTimeout=600000",
            "maxClientCnxns=0", f"DigestAuthenticationProvider.superDigest={raw.SUPER_DIGEST}"]
NO_SWEEP = "znode.container.checkIntervalMs=86400000"
# Here zabd follows 3.9, so against that release there is no allowance.
BEFORE_3_9 = ["exists needs READ", "watch modes", "watcher types", "checkWatches",
              "create2 in a multi", "event zxids", "check outside a multi"]
SINCE_3_9 = ["bad create in a multi"]  # and here it follows 3.8


def digest(credential):
    proof = base64.b64encode(hashlib.sha1(credential.encode()).digest()).decode()
    return f"{credential.split(':')[0]}:{proof}"


GOOD_IDS = [("world", "anyone")] * 4 + [("auth", ""), ("auth", ""), ("auth", "x")] + [
    ("digest", digest(each)) for each in CREDENTIALS] + [
    ("ip", each) for each in ["127.0.0.1", "127.0.0.0/8", "127.0.0.2/31", "127.0.0.2/30",
                              "10.0.0.1", "10.0.0.1/0"]]
ODD_IDS = [("world", "someone"), ("world", ""), ("", ""),
           ("World", "anyone"), ("nonsense", "x"), ("super", ""), ("digest", "ann"),
           ("digest", "ann:"), ("digest", ":x"), ("digest", "a:b:c"), ("digest", ""),
           ("ip", "1.2.3"), ("ip", "1.2.3.256"), ("ip", "1.2.3.4/33"),
           ("ip", "1.2.3.4/"), ("ip", "1.2.3.4/-1"), ("ip", "host"), ("ip", "")]


class Workload:
    def __init__(self, twins, seed, ignored=()):
        self.twins = twins
        self.send, self.ask = twins.send, twins.ask
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.ignored = ignored
        self.differences = Counter()
        self.modes = {}  # for each client and path, the kind of watch that it may have
        self.named = [b"/a"]  # paths that the servers chose or listed
        self.ended = []
        self.closed = set()  # paths that may have an ACL other than the open one
        self.recursive = {}  # for each client, the paths on which it may have a recursive watch
        twins.amend_events = self.amend_events

    def differs(self, name):
        """Whether to allow for this difference."""
        self.differences[name] += 1
        return name not in self.ignored

    def chance(self, share):
        return self.random.random() < share

    # Parts of requests

    def path(self):
        kind = self.random.random()
        if kind < 0.12:
            return self.pick(self.named)
        if kind < 0.16:
            return self.pick(ODD_PATHS)
        path = "".join("/" + self.pick(NAMES) for _ in range(self.pick([1, 1, 2, 2, 2, 3])))
        return path.encode() + (b"/" + self.pick(ODD_NAMES) if kind < 0.22 else b"")

    def data(self):
        size = self.pick([-1, 0, 1, 3, 3, 10, 40, 300])
        return NULL if size < 0 else sized(self.random.randbytes(size))

    def version(self):
        return self.pick([-1, -1, -1, -1, 0, 0, 1, 2, -2])

    def identity(self):
        if self.chance(0.005) and not self.differs("ACL ids"):
            return self.pick([("ip", "::1"), ("ip", "01.2.3.4"), ("ip", "+1.2.3.4"),
                              ("digest", "a:b:"), ("digest", NULL), ("world", NULL)])
        return self.pick(GOOD_IDS if self.chance(0.93) else ODD_IDS)

    def acl(self):
        if self.chance(0.8):
            return raw.OPEN
        if self.chance(0.05):  # as kazoo sends an empty string
            return [pack(31, *self.pick([("auth", NULL), ("auth", NULL), (NULL, "anyone")]))]
        entries = [pack(self.pick([31, 31, 1, 30, 0, 63, -1, self.random.randrange(32)]),
                        *self.identity())
                   for _ in range(self.pick([0, 1, 1, 1, 2, 2, 3, 6]))]
        return entries or self.pick([[], NULL])

    def acl_for(self, path):
        acl = self.acl()
        if acl != raw.OPEN:
            self.closed.add(path)
        return acl

    def creation(self, path, in_multi=False):
        opcode = self.pick(CREATES + CREATES[:2] * 2)
        flags = self.pick(USUAL_FLAGS.get(opcode, [0] * 7 + [1, 2, 3])
                          if self.chance(0.9) else range(-1, 9))
        ttl = self.pick([10**8] * 8 + [2**40 - 1, 2**40, 0, -1])
        odd = flags < 5 and ttl < 0 if opcode == raw.CREATE_TTL else flags in (5, 6) and in_multi
        if odd and self.differs("TTL flags"):
            flags, ttl = 0, 0
        data, acl = self.data(), self.acl_for(path)
        is_bad = flags not in USUAL_FLAGS.get(opcode, range(7)) or acl == NULL
        if in_multi and is_bad and self.differs("bad create in a multi"):
            acl, flags, ttl = [], 0, 0
        return (opcode, sized(path), data, acl, flags,
                long(ttl) if opcode == raw.CREATE_TTL else b"")

    def change(self, path, in_multi=False):
        kind = self.random.randrange(10 if in_multi else 8)
        if kind < 4:
            return self.creation(path, in_multi)
        if kind < 6:
            return raw.SET_DATA, sized(path), self.data(), self.version()
        return raw.DELETE if kind < 8 else raw.CHECK, sized(path), self.version()

    def may_watch(self, path, mode):
        if path == b"" and self.differs("empty path"):
            return False
        if not is_text(path) and self.differs("malformed text"):
            return False
        if mode == RECURSIVE:
            self.recursive[self.twins.client].add(path)
        modes = self.modes[self.twins.client]
        return modes.setdefault(path, mode) == mode or not self.differs("watch modes")

    def is_hidden(self, path):
        return self.ask((raw.GET_DATA, sized(path), False)).error == -102

    def survey(self, path):
        """How many names the client can list below `path`, and whether it can read them all."""
        answer = self.ask((raw.GET_CHILDREN, sized(path), False))
        if answer.error != 0:
            return 0, answer.error != -102
        below = [self.survey(path.rstrip(b"/") + b"/" + name) for name in answer.fields[0]]
        return sum(1 + count for count, _ in below), all(whole for _, whole in below)

    def may_be_unlisted(self, path):
        """Whether a closed znode may lie between a recursive watch of the client and `path`."""
        above = [path[:n] or b"/" for n in range(len(path)) if path[n:n + 1] == b"/"]
        watched = itertools.dropwhile(lambda top: top not in self.recursive[self.twins.client],
                                      above)
        return any(top in self.closed or top[-10:].isdigit() and top[:-10] in self.closed
                   for top in watched)

    def amend_events(self, ours, theirs):
        """Returns ZooKeeper's events without those that zabd has reason to withhold."""
        kept, surplus = [], Counter(theirs) - Counter(ours)
        for event in theirs:
            is_missing = surplus[event] > 0 and event not in ours[len(kept):len(kept) + 1]
            if (is_missing and self.may_be_unlisted(event[-1])
                    and self.differs("recursive watches need READ")):
                surplus[event] -= 1
            else:
                kept.append(event)
        return kept

    # Actions

    def write(self):
        path = self.path()
        if path.startswith(LIMITED) and self.differs("quota in a pipeline"):
            self.twins.flush()
        change = self.change(path)
        self.send(change)
        ephemeral_container = change[0] == raw.CREATE_CONTAINER and change[4] in (1, 3)
        if ephemeral_container and self.differs("container flags"):
            self.twins.flush()

    def multi(self):
        paths = [self.path() for _ in range(self.pick([0, 1, 1, 2, 2, 2, 3, 5]))]
        if paths and self.chance(0.5):
            paths = [paths[0] + self.pick([b"", b"", b"/a", b"/b"]) for _ in paths]
        limited = [path for path in paths if path.startswith(LIMITED)]
        if limited and self.differs("quota in a pipeline"):
            self.twins.flush()
            paths = [path for path in paths if path not in limited] + limited[:1]
        changes = [self.change(path, True) for path in paths]
        if self.chance(0.01):
            changes.append((self.pick([raw.SYNC, raw.GET_ACL, raw.MULTI, 77]), "/a"))

        def amend(ours, theirs):
            entries = ours.fields[0] if ours.error == 0 else []
            for n, (change, entry) in enumerate(zip(changes, entries)):
                if (entry[0] == raw.CREATE2 and change[0] != raw.CREATE and change[4] < 4
                        and self.differs("create2 in a multi")):
                    entries[n] = raw.CREATE, 0, entry[2][:1]
            return ours, theirs
        self.send(raw.multi(*changes), amend=amend)

    def set_acl(self):
        path = self.path()
        self.send((raw.SET_ACL, sized(path), self.acl_for(path or b"/"), self.version()))
        if self.differs("setACL in a pipeline"):
            self.twins.flush()

    def get_acl(self, path=None):
        def settled(answer):
            acl, stat = answer.fields
            digests = {entry for entry in acl if entry[1] == b"digest"}
            return answer._replace(fields=[digests, [e for e in acl if e not in digests], stat])

        def amend(ours, theirs):
            if ours.fields and theirs.fields and ours != theirs and self.differs("auth in an ACL"):
                return settled(ours), settled(theirs)
            return ours, theirs
        self.send((raw.GET_ACL, sized(path or self.path())), amend=amend)

    def read(self):
        path = self.path()
        opcode = self.pick(WATCHING_READS)
        self.send((opcode, sized(path), self.chance(0.5) and self.may_watch(path, ONE_SHOT)))

    def exists(self):
        path = self.path()
        fields = sized(path), self.chance(0.6) and self.may_watch(path, ONE_SHOT)
        checked = self.is_hidden(path) and self.differs("exists needs READ")
        self.send((raw.EXISTS, *fields), (raw.GET_DATA if checked else raw.EXISTS, *fields))

    def inquire(self):
        path = self.path()
        opcode = self.pick([raw.COUNT_BELOW, raw.GET_EPHEMERALS, raw.SYNC])
        if opcode == raw.SYNC and not is_text(path) and self.differs("malformed text"):
            return
        if opcode != raw.COUNT_BELOW:
            self.send((opcode, sized(path)))
        elif path != b"" or not self.differs("empty path"):
            self.count_below(path)

    def count_below(self, path):
        count, whole = self.survey(path)

        def amend(ours, theirs):
            if theirs.error == 0 and not whole and self.differs("counts need READ"):
                return ours, theirs._replace(fields=[count])
            return ours, theirs
        self.send((raw.COUNT_BELOW, sized(path)), amend=amend)

    def trifle(self):
        self.send(self.pick([(raw.PING,), (raw.WHO_AM_I,), (raw.GET_EPHEMERALS, NULL),
                             (raw.GET_EPHEMERALS, " "), (raw.GET_EPHEMERALS, " /a "),
                             (raw.RECONFIG, NULL, "1", NULL, long(-1)), (raw.RECONFIG, "1")]))

    def multi_read(self):
        reads = [(self.pick([raw.GET_DATA, raw.GET_CHILDREN]), sized(self.path()), self.chance(0.3))
                 for _ in range(self.random.randrange(5))]
        if self.chance(0.02):
            reads.append((self.pick([raw.EXISTS, raw.GET_CHILDREN2]), "/a", False))
        self.send(raw.multi(*reads, opcode=raw.MULTI_READ))

    def add_watch(self):
        path, mode = self.path(), self.pick([0, 0, 0, 1, 1, 1, 2, -1])
        if mode not in (0, 1) or self.may_watch(path, PERSISTENT + mode):
            self.send((raw.ADD_WATCH, sized(path), mode))

    def remove_watch(self):
        modes = self.modes[self.twins.client]
        path = self.pick(list(modes)) if modes and self.chance(0.8) else self.path()
        if path == b"" and self.differs("empty path"):
            return
        kind, mode = self.pick([1, 2, 3, 3, 3, 4, 5, 0, 6]), modes.get(path)
        ours = theirs = sized(path), kind
        if (kind in (4, 5) or kind in (1, 2) and mode in (4, 5)) and self.differs("watcher types"):
            theirs = sized(path) if kind == mode else UNWATCHED, 3
        if kind in (3, mode):
            modes.pop(path, None)
        found = []

        def check(ours, theirs):
            found.append(ours.error)
            relative = theirs.error == -5 and not path.startswith(b"/")
            foreign = (ours.error, theirs.error) == (-121, 0)
            if (relative or foreign) and self.differs("checkWatches"):
                return ours, theirs._replace(error=ours.error)
            return ours, theirs

        def removal(ours, theirs):
            self.twins.agree("checkWatches foretells removeWatches", found[0], theirs.error)
            return ours, theirs
        self.send((raw.CHECK_WATCHES, *ours), (raw.CHECK_WATCHES, *theirs), check)
        self.send((raw.REMOVE_WATCHES, *ours), (raw.REMOVE_WATCHES, *theirs), removal)

    def set_watches(self):
        opcode = self.pick([raw.SET_WATCHES, raw.SET_WATCHES2])
        lists = []
        for mode in [ONE_SHOT] * 3 + [PERSISTENT, RECURSIVE] * (opcode == raw.SET_WATCHES2):
            paths = [self.path() for _ in range(self.pick([0, 0, 1, 3]))]
            lists.append([sized(path) for path in paths
                          if not (mode == ONE_SHOT and self.is_hidden(path)
                                  and self.differs("setWatches needs READ"))
                          and self.may_watch(path, mode)])
        self.twins.flush()
        back = min(self.pick([1, 5, 30, 200]), len(self.twins.sides[0].zxids))
        self.send(*((opcode, long(side.zxids[-back]), *lists) for side in self.twins.sides))

    def malformed(self):
        path = sized(self.path())
        opcode, *fields = self.pick([
            self.creation(self.path()), self.change(self.path()),
            raw.multi(self.change(self.path(), True), self.change(self.path(), True)),
            raw.multi((raw.GET_DATA, path, False), opcode=raw.MULTI_READ),
            (raw.SET_ACL, path, self.acl(), -1), (raw.SET_WATCHES, long(0), [path], [path], []),
            (raw.SET_WATCHES2, long(0), [path], [], [], [path], []),
            (self.pick([raw.EXISTS, *WATCHING_READS]), path, True),
            (self.pick([raw.GET_ACL, raw.SYNC, raw.COUNT_BELOW, raw.GET_EPHEMERALS]), path),
            (self.pick([raw.ADD_WATCH, raw.CHECK_WATCHES, raw.REMOVE_WATCHES]), path, 1)])
        body = pack(*fields)
        pathless = opcode in (raw.MULTI, raw.MULTI_READ, raw.SET_WATCHES, raw.SET_WATCHES2)
        if pathless or self.chance(0.7):
            self.send((opcode, body[:self.random.randrange(len(body))]))
        else:
            self.null_path(opcode, fields[1:])

    def null_path(self, opcode, fields):
        def amend(ours, theirs):
            if theirs.error in (-8, -121) and self.differs("null path"):
                return ours, theirs._replace(error=-5)
            return ours, theirs
        if opcode not in (raw.SYNC, raw.ADD_WATCH) or not self.differs("null path"):
            self.send((opcode, NULL, *fields), amend=amend)

    def authenticate(self):
        if self.differs("auth keeps its place"):
            self.twins.flush()
        scheme = "digest" if self.chance(0.9) else "ip"
        self.send((raw.AUTH, 0, scheme, self.pick(CREDENTIALS + [raw.SUPER])))

    def set_quota(self):
        count, size = self.pick([-1, 1, 3, 6]), self.pick([-1, 0, 20, 400])
        limits = self.pick([f"count={count},bytes={size}",
                            f"count=-1,bytes=-1=;byteHardLimit={size};countHardLimit={count}",
                            f"count=1,bytes=-1=;byteHardLimit={size}"])
        refused = not self.survey(LIMITED)[1] and self.differs("usage needs READ")
        self.send((raw.GET_DATA, f"{QUOTA}/zookeeper_stats", False), amend=lambda ours, theirs: (
            ours, theirs._replace(error=-102, fields=[]) if refused else theirs))
        self.ask((raw.SET_DATA, f"{QUOTA}/zookeeper_limits", limits, -1))

    # Connections and sessions

    def connect(self, *sessions):
        self.modes[self.twins.client] = {}
        self.recursive[self.twins.client] = set()
        timeout_ms = self.pick([-1, 0, 10**6, 2**31 - 1])
        granted_ms = sessions[0][0].timeout_ms if sessions else 0
        if sessions and timeout_ms < granted_ms and self.differs("time-out at a resume"):
            timeout_ms = granted_ms
        return self.twins.connect(*sessions, timeout_ms=timeout_ms,
                                  tail=self.pick([b"", b"\0", b"\1"]))

    def reconnect(self):
        self.ask((raw.PING,))
        if self.chance(0.5):
            check = raw.CHECK, "/", -1
            last = self.pick([
                check, (self.pick([10, 23, 99, 108, -3]),),
                (raw.AUTH, 0), (raw.AUTH, 0, "digest", NULL),
                (raw.AUTH, 0, self.pick(["world", "auth", "nonsense", "", NULL]), "x")])
            unsafe = last is check and self.differs("check outside a multi")
            self.ask(last, (99,) if unsafe else last)
            self.twins.expect_close()
        assert self.connect(self.twins.sessions())
        self.set_watches()

    def hear_all(self, amend=None):
        for client in CLIENTS:
            self.twins.use(client)
            self.send((raw.PING,), amend=amend)
        self.twins.flush()

    def close_session(self):
        def amend(*answers):
            if answers[0].events != answers[1].events and self.differs("order of ephemerals"):
                return (answer._replace(events=sorted(answer.events)) for answer in answers)
            return answers
        client = self.twins.client
        self.hear_all()
        self.twins.use(client)
        self.ended = self.ended[-9:] + [self.twins.sessions()]
        self.ask((raw.CLOSE_SESSION,), amend=lambda ours, theirs: (
            ours, theirs._replace(events=[])
            if theirs.events and self.differs("events at the close") else theirs))
        self.twins.expect_close()
        assert self.connect()
        self.hear_all(amend)

    def visit(self):
        """A handshake that must fail."""
        client, sessions = self.twins.client, self.twins.sessions()
        wrong = [session._replace(password=self.pick([b"", b"x" * 16])) for session in sessions]
        if self.chance(0.5) and self.ended:
            wrong = self.pick(self.ended)
        self.ask((raw.PING,))
        self.twins.use(VISITOR)
        assert not self.twins.connect(wrong, last_zxid=self.pick([0, 0, 1 << 60]))
        self.twins.expect_close()
        self.twins.use(client)
        if wrong[0].id == sessions[0].id and self.differs("wrong password"):
            assert self.connect(sessions)

    # The whole

    def audit(self, path, clear):
        """Compares every znode from `path` down, and may delete them."""
        self.send((raw.GET_DATA, sized(path), False))
        self.get_acl(path)
        if self.twins.flush().fields[0] != [(31, b"world", b"anyone")]:
            self.closed.add(path)
        for name in self.ask((raw.GET_CHILDREN2, sized(path), False)).fields[0]:
            child = path.rstrip(b"/") + b"/" + name
            self.named.append(child if b"quota" not in child else b"/a")
            self.audit(child, clear)
            if clear and not child.startswith(QUOTA.encode()):
                self.send((raw.DELETE, sized(child), -1))

    def tidy(self):
        self.hear_all()
        self.closed = set()
        self.twins.use(ADMIN)
        self.named = [b"/a"]
        self.audit(b"/", self.chance(0.3))
        for path in ("/", "/zookeeper"):
            self.send((raw.SET_ACL, path, raw.OPEN, -1))

    ACTIONS = {write: 300, multi: 90, set_acl: 25, read: 200, exists: 40, inquire: 45, get_acl: 30,
               trifle: 15, multi_read: 30, add_watch: 25, remove_watch: 30, set_watches: 2,
               malformed: 25, authenticate: 5, set_quota: 3, reconnect: 2, close_session: 1.5,
               visit: 0.5}

    def run(self, requests):
        self.twins.sides[1].stamps_events = not self.differs("event zxids")
        for client in (*CLIENTS, ADMIN):
            self.twins.use(client)
            assert self.connect()
        self.send((raw.AUTH, 0, "digest", raw.SUPER))
        for path, data in ((QUOTA, ""), (f"{QUOTA}/zookeeper_limits", "count=-1,bytes=-1"),
                           (f"{QUOTA}/zookeeper_stats", "count=0,bytes=0")):
            self.ask(raw.create(path, data))
        actions, weights = zip(*self.ACTIONS.items())
        while self.twins.outcomes.total() < requests:
            for _ in range(15):
                self.twins.use(self.pick(CLIENTS))
                for action in self.random.choices(actions, weights, k=self.pick([1, 10, 30, 60])):
                    action(self)
            self.tidy()
        self.hear_all()


def is_text(path):
    return all("\0" < character < "\ufffd" for character in path.decode(errors="replace"))


def compare(lab, seed, requests, ignored=(), zabd_settings=()):
    """Returns the finished workload, or raises Mismatch."""
    zookeeper = reference.zookeeper(lab, *SETTINGS, properties=[NO_SWEEP])
    twins = Twins(lab.standalone(*SETTINGS, NO_SWEEP, *zabd_settings), zookeeper)
    ignored = [*ignored, *(BEFORE_3_9 if reference.release(zookeeper) >= (3, 9) else SINCE_3_9)]
    workload = Workload(twins, seed, ignored)
    try:
        workload.run(requests)
    finally:
        twins.close()
    return workload


def run_round(seed, requests):
    """On fresh servers, whose data is in memory so that flushes do not set the pace."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        lab = Lab(Path(folder))
        try:
            done = compare(lab, seed, requests)
        except Mismatch as mismatch:
            raise Mismatch(f"{mismatch}\nTo replay: SEED={seed} REQUESTS={requests}") from None
        finally:
            for process in lab.processes:
                process.kill()
    return done.twins.outcomes, done.twins.events, done.differences


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--requests", type=int, default=10**6)
    options = parser.parse_args()
    sizes = [min(ROUND, left) for left in range(options.requests, 0, -ROUND)]
    seeds = range(options.seed, options.seed + len(sizes))
    print(f"seeds {seeds[0]} to {seeds[-1]}", flush=True)
    start = time.monotonic()
    # Not forked, or the workers would choose the same ports.
    with ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")) as pool:
        outcomes, events, differences = (sum(counts, Counter())
                                         for counts in zip(*pool.map(run_round, seeds, sizes)))
    print(f"{outcomes.total()} requests and {events.total()} events agree, "
          f"in {time.monotonic() - start:.0f} s")
    print(f"{sum(n for (_, error), n in outcomes.items() if error)} were refused; "
          f"{len(outcomes)} pairs of opcode and error")
    for name, count in sorted(differences.items()):
        print(f"allowed for {name}: {count}")


if __name__ == "__main__":
    main()
