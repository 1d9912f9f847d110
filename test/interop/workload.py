"""The torture's clients. They use bare sockets, so that nothing is retried behind their backs."""
import hashlib
import itertools
import socket
import struct
import time

import raw
from checker import COUNTER, INITIAL, OK, REFUSED, Entry, History, Hold, Op, State
from probes import answer
from raw import pack, request

REGISTERS = ["/r0", "/r1", "/r2"]
LOCK, FENCE, GUARDED, JOURNAL = "/lock", "/fence", "/guarded", "/journal"
KEYS = [*REGISTERS, COUNTER, FENCE, GUARDED]
TIMEOUT_MS = 2500
TRUST = TIMEOUT_MS / 1000 * 2 / 3  # for how long a reply vouches for its session
PADDING = " " * 2000  # makes the log outgrow each snapshot soon
CHECK, EPHEMERAL, SEQUENTIAL = 13, 1, 2
STAT_BYTES = 68


def sized_at(body, at=0):
    """The bytes that follow a length, and where they end."""
    end = at + 4 + max(struct.unpack_from(">i", body, at)[0], 0)
    return body[at + 4:end], end


def version_at(body, stat_at):
    return struct.unpack_from(">i", body, stat_at + 32)[0]


def state_in(body):
    value, end = sized_at(body)
    return State(value.decode().rstrip(), version_at(body, end))


def multi(*parts):
    return raw.MULTI, *(pack(opcode, False, -1, *rest) for opcode, *rest in parts), -1, True, -1


def requests_for(op):
    if op.token is None:
        return [(raw.SYNC, "/")] * (op.kind != "read") + [(raw.GET_DATA, op.key, False)]
    note = raw.create(f"{JOURNAL}/", op.token, SEQUENTIAL)
    if op.key is None:
        return [note]
    first = [raw.create(LOCK, flags=EPHEMERAL)] if op.kind == "lock" else []
    first += [(CHECK, *op.condition)] if op.condition else []
    return [multi(*first, (raw.SET_DATA, op.key, op.value + PADDING, -1), note)]


def note_multi(op, body):
    at = 0
    while not (header := struct.unpack_from(">i?i", body, at))[1]:
        at += 9
        if header[0] == raw.CREATE:
            path, at = sized_at(body, at)
            op.number = None if path == LOCK.encode() else int(path[-10:])
        elif header[0] == raw.SET_DATA:
            op.version = version_at(body, at)
            at += STAT_BYTES
        elif header[0] != CHECK:
            op.error = op.error or struct.unpack_from(">i", body, at)[0]
            at += 4


def note_reply(op, reply):
    op.end, op.zxid, op.error = time.monotonic(), reply.zxid, reply.error
    if reply.error == 0 and op.token is None:
        op.value, op.version = state_in(reply.body)
    elif reply.error == 0 and op.key is None:
        op.number = int(reply.body[-10:])
    elif reply.error == 0:
        note_multi(op, reply.body)
    op.outcome = REFUSED if op.error else OK


class Client:
    """Takes its session to any member after a failure, and now and then without one."""

    def __init__(self, name, servers, random):
        self.tokens = (f"{name}-{n}" for n in itertools.count())
        self.servers, self.random = servers, random
        self.ops, self.holds = [], []
        self.link, self.session, self.last_zxid = None, raw.NO_SESSION, 0

    def disconnect(self, keep_session=True):
        if self.link is not None:
            self.link.close()
        self.link = None
        self.session = self.session if keep_session else raw.NO_SESSION

    def connect(self):
        try:
            self.link = raw.Raw(self.random.choice(self.servers).port)
            self.link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # The patient ones are still there when a paused or deposed member comes back.
            self.link.socket.settimeout(self.random.choice([0.5, TRUST, 6]))
            granted = self.link.handshake(timeout_ms=TIMEOUT_MS, session=self.session,
                                          last_zxid=self.last_zxid)
        except OSError:
            granted = None
        self.session = granted or self.session
        if granted in (None, raw.NO_SESSION):
            self.disconnect()
            time.sleep(0.05)

    def exchange(self, requests):
        """Yields the replies, until the connection fails."""
        try:
            self.link.send(b"".join(request(n, *fields) for n, fields in enumerate(requests)))
            for xid in range(len(requests)):
                reply = answer(self.link)
                assert reply.xid == xid, "the replies are out of order"
                self.last_zxid = max(self.last_zxid, reply.zxid)
                yield reply
        except OSError:
            self.disconnect()

    def perform(self, *ops):
        """Sends them all at once, and records what comes of them. Returns the last."""
        requests, askers = [], []
        for op in ops:
            op.session, op.start = self.session.id, time.monotonic()
            own = requests_for(op)
            requests += own
            askers += [None] * (len(own) - 1) + [op]
        self.ops += ops
        for reply, op in zip(self.exchange(requests), askers):
            assert op or reply.error == 0, "a sync was refused"
            if op:
                note_reply(op, reply)
        return ops[-1]

    def write(self, kind, key=None, value=None, condition=None):
        token = next(self.tokens)
        return Op(kind, token, key, value or token, condition)

    def run(self, stop):
        while not stop.wait(self.random.uniform(0, 0.02)):
            if self.link is None:
                self.connect()
            else:
                self.step()
                if self.random.random() < 0.005:
                    self.disconnect()
        self.disconnect()


class Mixer(Client):
    def any_op(self):
        kind = self.random.choice(["write", "append", "read", "sync and read"])
        key = None if kind == "append" else self.random.choice(REGISTERS)
        return Op(kind, key=key) if "read" in kind else self.write(kind, key)

    def step(self):
        if self.random.random() < 0.7:
            self.perform(*(self.any_op() for _ in range(self.random.choice([1, 1, 2, 6]))))
        elif (read := self.perform(Op("read", key=COUNTER))).outcome == OK:
            self.perform(self.write("increment", COUNTER, str(int(read.value) + 1),
                                    (COUNTER, read.version)))


class Locker(Client):
    """The lock is an ephemeral. Taking it raises the version of FENCE, which guards writes."""
    owner = None  # the session that holds it
    fence = 0

    def step(self):
        if self.owner == self.session.id:
            self.use_lock()
            return
        if self.random.random() < 0.1:  # a former holder that does not know it
            self.write_guarded()
            return
        op = self.perform(self.write("lock", FENCE))
        if op.outcome == OK:
            self.owner, self.fence = op.session, op.version
            self.holds.append(Hold(op.end, op.start + TRUST, op.version))
        elif op.outcome != REFUSED:
            self.disconnect(keep_session=False)

    def write_guarded(self):
        return self.perform(self.write("fenced write", GUARDED, condition=(FENCE, self.fence)))

    def use_lock(self):
        hold, dice = self.holds[-1], self.random.random()
        if dice < 0.003:  # as if it had crashed, though it goes on trusting
            self.disconnect(keep_session=False)
        elif dice < 0.1:
            self.owner = None
            self.holds[-1] = hold._replace(end=min(hold.end, time.monotonic()))
            errors = [reply.error for reply in self.exchange([(raw.DELETE, LOCK, -1)])]
            assert not any(errors), "the lock vanished while its session lived"
            if not errors:
                self.disconnect(keep_session=False)
        elif (op := self.write_guarded()).outcome == OK:
            self.holds[-1] = hold._replace(end=op.start + TRUST)
        else:
            assert op.outcome != REFUSED, "the holder was fenced off while its session lived"


def prepare(server):
    link = raw.Raw(server.port)
    link.handshake()
    for path in (*KEYS, JOURNAL):
        link.ok(*raw.create(path, INITIAL.value))
    link.close()


def read_tree(server):
    """Every znode's value and Stat, as the member sends them."""
    link = raw.Raw(server.port)
    link.handshake()
    link.ok(raw.SYNC, "/")
    tree, paths = {}, ["/"]
    while paths:
        batch, paths = paths[:500], paths[500:]
        link.send(b"".join(request(1, raw.GET_DATA, path, False) for path in batch))
        tree.update((path, link.reply().body) for path in batch)
        for path in batch:
            if tree[path][-12:-8] != bytes(4):  # the number of children
                names, at = link.ok(raw.GET_CHILDREN, path, False).body, 4
                while at < len(names):
                    name, at = sized_at(names, at)
                    paths.append(f"{path.rstrip('/')}/{name.decode()}")
    link.close()
    del tree["/zookeeper/config"]  # each member shows the founders at the relays that it was given
    return tree


def gather(clients, servers):
    """Call it when the clients have stopped and their sessions are gone."""
    trees = [read_tree(server) for server in servers]
    journal = [Entry(int(path[-10:]), state_in(body).value,
                     struct.unpack_from(">q", body, len(body) - STAT_BYTES)[0])
               for path, body in trees[0].items() if path.startswith(f"{JOURNAL}/")]
    return History(
        ops=[op for client in clients for op in client.ops],
        holds=[hold for client in clients for hold in client.holds],
        journal=sorted(journal), registers={key: state_in(trees[0][key]) for key in KEYS},
        trees=[hashlib.sha256(repr(sorted(tree.items())).encode()).hexdigest() for tree in trees])
