"""Links that can be cut and disks that can be filled, with no privilege."""
import errno
import os
import socket
import threading
from contextlib import suppress

from harness import HOST, Ensemble, free_port, wait_until

DISK_MB = 192


def spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


class Direction:
    """From one member to another. While it is shut its bytes wait, as they do in TCP."""

    def __init__(self):
        self.open = threading.Event()
        self.open.set()
        self.stalls = 0

    def carry(self, source, sink):
        data = True
        while data:
            try:
                data = source.recv(1 << 18)
            except OSError:
                data = b""
            self.stalls += not self.open.is_set()
            self.open.wait()
            try:
                sink.sendall(data)
            except OSError:
                break
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Network:
    """Three servers, not started yet, that reach each other only through relays."""

    def __init__(self, lab, *lines):
        ports = [free_port() for _ in range(3)]
        self.directions = {(a, b): Direction() for a in range(3) for b in range(3) if a != b}
        self.doors = {pair: socket.create_server((HOST, free_port())) for pair in self.directions}
        for pair in self.doors:
            spawn(self._accept, pair, ports[pair[1]])

        def member(a, b):
            port = ports[a] if a == b else self.doors[a, b].getsockname()[1]
            return f"server.{b + 1}={HOST}:{port}"
        self.ensemble = Ensemble([
            lab.server(*(member(a, b) for b in range(3)), *lines, number=a + 1) for a in range(3)])

    def _accept(self, pair, port):
        with suppress(OSError):
            while True:
                spawn(self._relay, pair, self.doors[pair].accept()[0], port)

    def _relay(self, pair, caller, port):
        with caller, suppress(OSError), socket.create_connection((HOST, port)) as callee:
            for end in (caller, callee):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = spawn(self.directions[pair[::-1]].carry, callee, caller)
            self.directions[pair].carry(caller, callee)
            back.join()

    def close(self):
        for door in self.doors.values():
            door.shutdown(socket.SHUT_RDWR)
            door.close()


class NoNamespace(Exception):
    """The system lets no user mount a tmpfs in a namespace of their own."""


class SmallDisk:
    """Puts a new server's folder on a tmpfs. That is mounted only in the namespace of a process
    of the lab, through whose root the server reaches it, and it vanishes with that process."""

    def __init__(self, lab, server):
        myid = (server.data / "myid").read_text()
        holder = lab.process(
            "unshare", "--user", "--map-root-user", "--mount", "sh", "-c",
            f'mount -t tmpfs -o size={DISK_MB}m tmpfs "$0" && echo mounted && exec cat',
            server.data.resolve()).start()
        wait_until(lambda: holder.output() == "mounted\n" or not holder.running(), "it is mounted")
        if not holder.running():
            raise NoNamespace(holder.output())
        inside = f"/proc/{holder.child.pid}/root{server.data.resolve()}"
        server.data = server.data.with_name("disk")
        server.data.symlink_to(inside)
        (server.data / "myid").write_text(myid)
        with open(server.config, "a") as config:
            config.write(f"dataDir={server.data}\n")
        self.filler = server.data / "filler"
        assert self.filler.parent.stat().st_dev != lab.folder.stat().st_dev

    def fill(self):
        """Takes all the room that is left."""
        with open(self.filler, "ab", buffering=0) as filler:
            try:
                for _ in range(DISK_MB + 2):
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    return
                raise
        raise AssertionError("the disk has no end")

    def make_room(self):
        os.unlink(self.filler)
