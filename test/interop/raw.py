"""ZooKeeper's protocol on a bare socket, for what kazoo cannot send or does not show."""
import socket
import struct
from collections import namedtuple

from harness import HOST, PATIENCE

CREATE, DELETE, EXISTS, GET_DATA, SET_DATA, GET_CHILDREN, SYNC, PING = 1, 2, 3, 4, 5, 8, 9, 11
MULTI, REMOVE_WATCHES, AUTH, SET_WATCHES, SET_WATCHES2, ADD_WATCH = 14, 18, 100, 101, 105, 106
CLOSE_SESSION = -11
CREATED, DELETED, CHANGED, CHILDREN = 1, 2, 3, 4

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


def create(path, data="", flags=0):
    return CREATE, path, data, [pack(31, "world", "anyone")], flags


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
        assert reply is None or reply.xid == self.xid
        return reply

    def ok(self, opcode, *fields):
        reply = self.call(opcode, *fields)
        assert reply is not None and reply.error == 0, reply
        return reply

    def take_events(self):
        """The notifications of every write that has been acknowledged anywhere."""
        self.ok(SYNC, "/")
        events, self.events = self.events, []
        return events
