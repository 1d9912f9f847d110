"""Links, disks and clocks that can be made to misbehave, with no privilege."""
import ctypes
import errno
import mmap
import os
import socket
import struct
import threading
import time
from contextlib import suppress

from harness import HOST, ROOT, Ensemble, free_port, run, wait_until

DISK_MB = 192
HUNG = 1 << 62  # a flush time
RELAY_BYTES = 1 << 18  # what a relay takes in before it pushes back, as a router's queue would


def spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


class Machine(ctypes.Structure):
    """The disk and the clock of one process. Assign to a field at any time: preload.c, which
    says what each means, shares this memory. The faults outlast restarts of the process."""
    _fields_ = [(name, ctypes.c_int64)
                for name in ("flush_ms", "clock_offset_s", "full", "cached", "slowed")]

    @classmethod
    def of(cls, lab, process, **fields):
        """Call it before the process starts."""
        library = lab.folder / "preload.so"
        if not library.exists():
            built = run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", ROOT / "test/interop/preload.c",
                        "-ldl", "-o", library)
            assert built.returncode == 0, built.stderr
        controls = process.log.with_suffix(".faults")
        controls.write_bytes(bytes(cls(**fields)))
        process.command[:0] = ["env", f"LD_PRELOAD={library}", f"ZAB_FAULTS={controls}"]
        with open(controls, "r+b") as file:
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))


def machines(lab, processes, **fields):
    """Gives each process a Machine, and returns them by process."""
    return {process: Machine.of(lab, process, **fields) for process in processes}


class Direction:
    """From one member to another. While it is shut its bytes wait, as they do in TCP."""

    def __init__(self):
        self.open = threading.Event()
        self.open.set()
        self.mbit_per_s = None
        self.flip_in = None  # the next time that these bytes pass, one of their bits flips
        self.relays = set()
        self.stalls = 0
        self.carried = 0  # bytes
        self._busy_until = 0

    def piece_bytes(self):
        """A thin link delivers in steps of 10 ms."""
        rate = self.mbit_per_s
        return RELAY_BYTES if rate is None else int(rate * 1e6 / 8 / 100)

    def carry(self, data):
        """Returns the bytes as they arrive, when they arrive."""
        if rate := self.mbit_per_s:
            # It makes up for sleeping a little too long, so that a busy machine keeps the rate.
            now = time.monotonic()
            self._busy_until = max(self._busy_until, now - 0.05) + len(data) * 8 / (rate * 1e6)
            time.sleep(max(0, self._busy_until - now))
        self.stalls += not self.open.is_set()
        self.open.wait()
        self.carried += len(data)
        if (target := self.flip_in) and target in data:
            self.flip_in = None
            return data.replace(target, bytes([target[0] ^ 1]) + target[1:], 1)
        return data


class Relay:
    """One connection between two members."""

    def __init__(self, caller, callee):
        self.ends = caller, callee
        self.is_reset = False
        for end in self.ends:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RELAY_BYTES)

    def run(self, forth, back):
        returning = spawn(self._pump, back, *reversed(self.ends))
        self._pump(forth, *self.ends)
        returning.join()

    def _pump(self, direction, source, sink):
        direction.relays.add(self)
        data = True
        while data and not self.is_reset:
            try:
                data = source.recv(direction.piece_bytes())
            except OSError:
                data = b""
            try:
                sink.sendall(direction.carry(data))
            except OSError:
                break
        direction.relays.discard(self)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RD if self.is_reset else socket.SHUT_RDWR)

    def reset(self):
        """Wakes the pumps. What they have not passed on is lost, and the close sends RST."""
        self.is_reset = True
        for end in self.ends:
            with suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.shutdown(socket.SHUT_RD)


class Links:
    """Directions that fail together."""

    def __init__(self, directions):
        self.directions = directions

    def limit(self, mbit_per_s):
        """Each direction gets this bandwidth. None lifts the limit."""
        for direction in self.directions:
            direction.mbit_per_s = mbit_per_s

    def shut(self):
        for direction in self.directions:
            direction.open.clear()

    def open(self):
        for direction in self.directions:
            direction.open.set()

    def silence(self, seconds):
        self.shut()
        time.sleep(seconds)
        self.open()

    def reset(self):
        for direction in self.directions:
            for relay in list(direction.relays):
                relay.reset()

    def carried(self):
        return sum(direction.carried for direction in self.directions)


class Periodic:
    """Calls a function every `seconds` within a `with` block, first after `delay`."""

    def __init__(self, seconds, function, *arguments, delay=0):
        self.period, self.delay = seconds, delay
        self.action = lambda: function(*arguments)
        self.calls = 0
        self.stop = threading.Event()

    def __enter__(self):
        self.thread = spawn(self._run, time.monotonic() + self.delay)
        return self

    def _run(self, first):
        while not self.stop.wait(first + self.calls * self.period - time.monotonic()):
            self.calls += 1
            self.action()

    def __exit__(self, *_):
        self.stop.set()
        self.thread.join()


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

    def direction(self, sender, receiver):
        index = self.ensemble.servers.index
        return self.directions[index(sender), index(receiver)]

    def links(self, *servers):
        """Both ways: between two servers, all those of one server, or with none given, all."""
        members = {self.ensemble.servers.index(server) for server in servers}
        return Links([self.directions[pair] for pair in self.directions if members <= set(pair)])

    def _accept(self, pair, port):
        with suppress(OSError):
            while True:
                spawn(self._relay, pair, self.doors[pair].accept()[0], port)

    def _relay(self, pair, caller, port):
        with caller, suppress(OSError), socket.create_connection((HOST, port)) as callee:
            Relay(caller, callee).run(self.directions[pair], self.directions[pair[::-1]])

    def close(self):
        self.links().open()
        for door in self.doors.values():
            door.shutdown(socket.SHUT_RDWR)
            door.close()


class NoNamespace(Exception):
    """The system lets no user mount a tmpfs in a namespace of their own."""


class SmallDisk:
    """Puts a new server's folder on a tmpfs. That is mounted only in the namespace of a process
    of the lab, through whose root the server reaches it, and it vanishes with that process."""

    def __init__(self, lab, server, megabytes=DISK_MB):
        self.megabytes = megabytes
        myid = (server.data / "myid").read_text()
        holder = lab.process(
            "unshare", "--user", "--map-root-user", "--mount", "sh", "-c",
            f'mount -t tmpfs -o size={megabytes}m tmpfs "$0" && echo mounted && exec cat',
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
                for _ in range(self.megabytes + 2):
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    return
                raise
        raise AssertionError("the disk has no end")

    def exhaust(self):
        """Takes the member's reserve too, as a rival would that got each byte it gave up."""
        with suppress(FileNotFoundError):
            os.truncate(self.filler.with_name("zab-reserve"), 0)
        self.fill()

    def make_room(self):
        os.unlink(self.filler)
