"""Sends requests to zabd and to ZooKeeper, and compares all that comes back.

What each server chooses for itself is made comparable first: a zxid becomes the number of the write
that got it, and a session id the number of the session. A time must lie within its write's round
trip, and never change."""
import socket
import struct
import time
from collections import Counter, deque, namedtuple

import raw
from raw import Body, Raw, pack

WRITES = {raw.CREATE, raw.CREATE2, raw.CREATE_CONTAINER, raw.CREATE_TTL, raw.DELETE, raw.SET_DATA,
          raw.SET_ACL, raw.MULTI, raw.CLOSE_SESSION}
Answer = namedtuple("Answer", "error fields events")  # the events that came before the reply
CLOSED = "closed"  # in place of an error


class Mismatch(AssertionError):
    pass


class LabelledBody(Body):
    def __init__(self, data, side):
        super().__init__(data)
        self.side = side

    def take(self, form, size):
        values = super().take(form, size)
        return self.side.label(raw.Stat._make(values)) if form == Body.STAT else values


class Side:
    """One of the two servers."""

    def __init__(self, server):
        self.server = server
        self.stamps_events = True
        self.links = {}
        self.seen = {}  # each client's last zxid
        self.sessions = {0: 0}
        self.zxids = [0]  # of the writes
        self.writes = {0: 0}
        self.times = {0: 0}
        self.sent_ms = 0

    def require(self, condition, what):
        if not condition:
            raise Mismatch(f"{self.server.command[0]}: {what}")

    def label(self, stat):
        for zxid, at_ms in ((stat.czxid, stat.ctime), (stat.mzxid, stat.mtime)):
            earliest, latest = span = self.times.get(zxid) or (0, 0)
            self.require(earliest <= at_ms <= latest, f"a time of {stat} is outside {span}")
            self.times[zxid] = at_ms, at_ms
        czxid, mzxid, pzxid = (self.writes.get(zxid, hex(zxid))
                               for zxid in (stat.czxid, stat.mzxid, stat.pzxid))
        return (czxid, mzxid, 0, 0, *stat[4:7], self.sessions.get(stat.owner, hex(stat.owner)),
                stat.size, stat.children, pzxid)

    def connect(self, client, **options):
        if client in self.links:
            self.links[client].close()
        link = self.links[client] = Raw(self.server.port)
        link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.seen[client] = self.zxids[-1]
        session = link.handshake(**options)
        return session and (session.timeout_ms,
                            self.sessions.setdefault(session.id, len(self.sessions)))

    def send(self, client, requests):
        self.sent_ms = time.time() * 1000
        self.links[client].send(b"".join(raw.sized(pack(xid, opcode) + body)
                                         for xid, (opcode, body) in enumerate(requests)))

    def note_zxid(self, opcode, zxid, error, frame):
        if opcode == raw.AUTH or zxid == -1 and error == -6:
            return self.require(zxid == (0 if opcode == raw.AUTH else -1), f"zxid {zxid}")
        self.require(zxid >= self.zxids[-1], f"zxid {zxid:#x} is behind a write")
        if opcode in WRITES and error == 0 and not (opcode == raw.MULTI and frame[16] == 255):
            self.require(zxid not in self.writes, f"two writes have zxid {zxid:#x}")
            self.writes[zxid] = len(self.zxids)
            self.zxids.append(zxid)
            self.times[zxid] = self.sent_ms - 20, time.time() * 1000 + 20

    def receive(self, client, xid, opcode):
        events, stamps = [], []
        while frame := self.links[client].frame():
            got_xid, zxid, error = struct.unpack_from(">iqi", frame)
            if got_xid != -1:
                break
            events.append((error, *struct.unpack_from(">iii", frame, 16), frame[28:]))
            stamps.append(zxid)
        else:
            return Answer(CLOSED, [], events)
        xid = -2 if opcode == raw.PING else xid
        self.require(got_xid == xid, f"reply {got_xid} came in place of {xid}")
        self.note_zxid(opcode, zxid, error, frame)
        for stamp in stamps if self.stamps_events else ():
            restored = stamp == -1 and opcode in (raw.SET_WATCHES, raw.SET_WATCHES2)
            self.require(restored or stamp in self.writes and stamp > self.seen[client],
                         f"an event has zxid {stamp:#x}, which is no new write's")
        self.seen[client] = max(self.seen[client], zxid)
        fields = LabelledBody(frame[16:], self).whole(opcode) if error == 0 else []
        return Answer(error, fields, events)


class Twins:
    """Requests of one client at a time are queued, and then sent as a pipeline."""

    def __init__(self, zabd, zookeeper):
        self.sides = Side(zabd), Side(zookeeper)
        self.client = None
        self.queue = []
        self.recent = deque(maxlen=20)
        self.outcomes = Counter()
        self.events = Counter()
        self.amend_events = lambda ours, theirs: theirs

    def close(self):
        for side in self.sides:
            for link in side.links.values():
                link.close()

    def agree(self, what, ours, theirs):
        self.recent.append((self.client, what, theirs))
        if ours != theirs:
            story = "\n".join(f"client {c}: {w} -> {a}"[:300] for c, w, a in self.recent)
            raise Mismatch(f"{story}\n\nrequest:   {what}\nzabd:      {ours}\nZooKeeper: {theirs}")

    def use(self, client):
        self.flush()
        self.client = client

    def sessions(self):
        return [side.links[self.client].session for side in self.sides]

    def connect(self, sessions=(raw.NO_SESSION,) * 2, **options):
        """Gives the client new connections, and returns whether they have a session."""
        self.flush()
        ours, theirs = (side.connect(self.client, session=session, **options)
                        for side, session in zip(self.sides, sessions))
        self.agree(("connect", sessions, options), ours, theirs)
        return bool(ours and ours[1])

    def send(self, ours, theirs=None, amend=None):
        """A request is an opcode and its fields. `amend` rewrites the pair of answers."""
        self.queue.append((ours, theirs or ours, amend))

    def ask(self, *request, **options):
        self.send(*request, **options)
        return self.flush()

    def flush(self):
        """Returns the last answer."""
        queue, self.queue, ours = self.queue, [], None
        for n, side in enumerate(self.sides if queue else ()):
            side.send(self.client, [(item[n][0], pack(*item[n][1:])) for item in queue])
        for xid, item in enumerate(queue):
            ours, theirs = (side.receive(self.client, xid, item[n][0])
                            for n, side in enumerate(self.sides))
            if ours.events != theirs.events:
                theirs = theirs._replace(events=self.amend_events(ours.events, theirs.events))
            if item[2]:
                ours, theirs = item[2](ours, theirs)
            self.agree(item[0], ours, theirs)
            self.outcomes[item[0][0], ours.error] += 1
            self.events.update(event[1] for event in ours.events)
        return ours

    def expect_close(self):
        self.agree("the end", *(side.links[self.client].frame() for side in self.sides))
