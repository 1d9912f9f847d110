"""ZooKeeper's protocol on a bare socket, for what kazoo cannot send or does not show."""
import socket
import struct
from collections import namedtuple

from harness import HOST, PATIENCE

CREATE, DELETE, EXISTS, GET_DATA, SET_DATA, GET_ACL, SET_ACL, GET_CHILDREN, SYNC = range(1, 10)
PING, GET_CHILDREN2, CHECK, MULTI, CREATE2, RECONFIG, CHECK_WATCHES, REMOVE_WATCHES = range(11, 19)
CREATE_CONTAINER, CREATE_TTL, MULTI_READ, AUTH, SET_WATCHES = 19, 21, 22, 100, 101
GET_EPHEMERALS, COUNT_BELOW, SET_WATCHES2, ADD_WATCH, WHO_AM_I = range(103, 108)
CLOSE_SESSION, FAILED = -11, -1
CREATED, DELETED, CHANGED, CHILDREN = 1, 2, 3, 4
SUPER, SUPER_DIGEST = "super:test", "super:D/InIHSb7yEEbrWz8b9l71RjZJU="

Stat = namedtuple("Stat", "czxid mzxid ctime mtime version cversion aversion owner size children "
                          "pzxid")
Reply = namedtuple("Reply", "xid zxid error body")
Session = namedtuple("Session", "timeout_ms id password")
NO_SESSION = Session(0, 0, bytes(16))


def pack(*fields):
    """A bool is a byte, an int 32 bits, a str a string, a list a vector; bytes go as they are."""
    def one(field):
        if isinstance(field, bool):
            return bytes([field])
        if isinstance(field, int):
            return struct.pack(">i", field)
        if isinstance(field, str):
            return sized(field.encode())
        return pack(len(field), *field) if isinstance(field, list) else field
    return b"".join(map(one, fields))


def sized(data):
    return struct.pack(">i", len(data)) + data


def request(xid, opcode, *fields):
    return sized(pack(xid, opcode, *fields))


def long(number):
    return struct.pack(">q", number)


OPEN = [pack(31, "world", "anyone")]


def create(path, data="", flags=0):
    return CREATE, path, data, OPEN, flags


def multi(*operations, opcode=MULTI):
    return (opcode, *(pack(kind, False, -1, *rest) for kind, *rest in operations), -1, True, -1)


class Body:
    """Reads the body of a reply. Lists that have no order in the protocol are sorted."""
    STAT = ">qqqqiiiqiiq"

    def __init__(self, data):
        self.data = data
        self.at = 0

    def take(self, form, size):
        self.at += size
        return struct.unpack_from(form, self.data, self.at - size)

    def number(self):
        return self.take(">i", 4)[0]

    def buffer(self):
        size = self.number()
        return None if size == -1 else self.take(f"{size}s", size)[0]

    def stat(self):
        return Stat._make(self.take(self.STAT, 68))

    def names(self):
        return sorted(self.buffer() for _ in range(self.number()))

    def acl(self):
        return [(self.number(), self.buffer(), self.buffer()) for _ in range(self.number())]

    def identities(self):
        return sorted((self.buffer(), self.buffer()) for _ in range(self.number()))

    def entries(self):
        """Of a multi: (opcode, error, fields) for each."""
        entries = []
        while (header := self.take(">i?i", 9)) != (-1, True, -1):
            entries.append((header[0], header[2], self.fields(header[0])))
        return entries

    FIELDS = {
        CREATE: [buffer], SYNC: [buffer], EXISTS: [stat], SET_DATA: [stat], SET_ACL: [stat],
        **dict.fromkeys([GET_DATA, CREATE2, CREATE_CONTAINER, CREATE_TTL], [buffer, stat]),
        GET_ACL: [acl, stat], GET_CHILDREN: [names], GET_CHILDREN2: [names, stat],
        GET_EPHEMERALS: [names], COUNT_BELOW: [number], ADD_WATCH: [number], FAILED: [number],
        WHO_AM_I: [identities], MULTI: [entries], MULTI_READ: [entries]}

    def fields(self, opcode):
        return [read(self) for read in self.FIELDS.get(opcode, ())]

    def whole(self, opcode):
        fields = self.fields(opcode)
        assert self.at == len(self.data), f"the reply to {opcode} is too long: {self.data}"
        return fields


def greeting(timeout_ms=30000, session=NO_SESSION, last_zxid=0, tail=b"\0"):
    return sized(struct.pack(">iqiq", 0, last_zxid, timeout_ms, session.id)
                 + sized(session.password) + tail)


class Raw:
    def __init__(self, port):
        self.socket = socket.create_connection((HOST, port), PATIENCE)
        self.input = self.socket.makefile("rb")
        self.send = self.socket.sendall
        self.session = None
        self.events = []
        self.xid = 0

    def close(self):
        self.input.close()
        self.socket.close()

    def frame(self):
        """The next frame, or None if the server closed the connection instead."""
        try:
            length = self.input.read(4)
            size = int.from_bytes(length, "big")
            frame = self.input.read(size)
        except ConnectionError:
            return None
        return frame if len(length) == 4 and len(frame) == size else None

    def handshake(self, **options):
        self.send(greeting(**options))
        return self.welcome()

    def welcome(self):
        frame = self.frame()
        self.session = frame and Session(*struct.unpack_from(">4xiq4x16s", frame))
        return self.session

    def reply(self):
        """The next reply, or None. Notifications before it go to `events`."""
        while frame := self.frame():
            reply = Reply(*struct.unpack_from(">iqi", frame), frame[16:])
            if reply.xid != -1:
                return reply
            self.events.append((int.from_bytes(reply.body[:4], "big"), reply.body[12:].decode()))
        return None

    def call(self, opcode, *fields):
        self.xid += 1
        self.send(request(self.xid, opcode, *fields))
        reply = self.reply()
        while reply and reply.xid == -2 and opcode != PING:  # zabd reassures a client that waits
            reply = self.reply()
        assert reply is None or reply.xid == (-2 if opcode == PING else self.xid)
        return reply

    def ok(self, opcode, *fields):
        reply = self.call(opcode, *fields)
        assert reply is not None and reply.error == 0, reply
        return reply

    def get(self, opcode, *fields):
        """The fields of a successful reply."""
        return Body(self.ok(opcode, *fields).body).whole(opcode)

    def take_events(self):
        """The notifications of every write that has been acknowledged anywhere."""
        self.ok(SYNC, "/")
        events, self.events = self.events, []
        return events
