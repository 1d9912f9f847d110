"""Processes, ports and waiting. Everything runs on loopback."""
import itertools
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ZAB_BUILD", ROOT / "build"))
HOST = "127.0.0.1"
PATIENCE = 60  # seconds; only a failing test waits this long
NOT_SERVING = "This ZooKeeper instance is not currently serving requests\n"
VALGRIND = ["valgrind", "--leak-check=full", "--errors-for-leak-kinds=all", "--error-exitcode=99"]

# Each of pytest's parallel workers has ports of its own, so none takes one that another has chosen.
_worker = os.environ.get("PYTEST_XDIST_WORKER")
PORTS = range(20000, 32000)[int(_worker[2:])::12] if _worker else range(10000, 20000)
_ports = itertools.count(os.getpid() * 397)

# nohup and a shell's `&` ignore these signals, and children would inherit that. A handler that does
# nothing has the same effect here, and exec resets it to the default.
for _number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(_number) == signal.SIG_IGN:
        signal.signal(_number, lambda *_: None)


def free_port():
    """A port below those that the kernel gives to dialling sockets."""
    for port in (PORTS[n % len(PORTS)] for n in itertools.islice(_ports, len(PORTS))):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
                return port
            except OSError:
                pass
    raise AssertionError("no free port")


def wait_until(condition, what):
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return value


def run(*command, **options):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          timeout=2 * PATIENCE, **options)


class Process:
    """A program that can be started many times, with all its output in one file."""

    def __init__(self, command, log):
        self.command = [str(word) for word in command]
        self.log = log
        self.child = None

    def start(self):
        """The program gets a process group of its own, as a shell's job does. The kernel sends
        SIGHUP to a group that becomes orphaned while a member is stopped. The tests' own group may
        be orphaned, as under setsid, but this one has its parent in the same session."""
        with open(self.log, "ab") as log:
            self.child = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=log,
                                          stderr=log, cwd=self.log.parent, bufsize=0,
                                          process_group=0)
        return self

    def output(self):
        """The whole lines so far."""
        text = self.log.read_text(errors="replace") if self.log.exists() else ""
        return text[:text.rfind("\n") + 1]

    def wait_for(self, text):
        wait_until(lambda: text in self.output(), f"{self.log} has {text!r}")

    def running(self):
        return self.child is not None and self.child.poll() is None

    def send_signal(self, number):
        self.child.send_signal(number)

    def wait(self):
        self.child.stdin.close()
        return self.child.wait(PATIENCE)

    def stop(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.wait()

    def kill(self):
        if self.child is not None:
            self.stop(signal.SIGKILL)


class Server(Process):
    def __init__(self, folder, number, lines, wrapper):
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.data = folder / "data"
        self.data.mkdir(parents=True)
        (self.data / "myid").write_text(f"{number}\n")
        self.config = folder / "zoo.cfg"
        self.config.write_text("\n".join([
            f"dataDir={self.data}", f"clientPort={self.port}", f"clientPortAddress={HOST}",
            "tickTime=500", "initLimit=20", "syncLimit=10", "maxSessionTimeout=60000",
            "4lw.commands.whitelist=*", *lines, ""]))
        super().__init__([*wrapper, BUILD / "zabd", self.config], folder / "log")

    def word(self, letters):
        """The answer to a four-letter word, or "" if there is none."""
        try:
            with socket.create_connection((HOST, self.port), PATIENCE) as link:
                link.sendall(letters.encode())
                return b"".join(iter(lambda: link.recv(8192), b"")).decode()
        except ConnectionError:
            return ""

    def figure(self, name):
        found = re.search(f"^{name}: (.*)$", self.word("srvr"), re.M)
        return found and found[1]

    def mode(self):
        return self.figure("Mode")


class Ensemble:
    def __init__(self, servers):
        self.servers = servers
        self.address = ",".join(server.address for server in servers)

    def start(self):
        for server in self.servers:
            server.start()
        self.leader()
        return self

    def leader(self):
        """Waits until every running server serves under one leader."""
        def settled():
            modes = {server: server.mode() for server in self.servers if server.running()}
            leaders = [server for server in modes if modes[server] in ("leader", "standalone")]
            return all(modes.values()) and len(leaders) == 1 and leaders[0]
        return wait_until(settled, "there is one leader")

    def followers(self):
        leader = self.leader()
        return [server for server in self.servers if server is not leader and server.running()]


class Lab:
    """Owns the processes of a test, and ends them."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def process(self, *command):
        log = self.folder / f"process{len(self.processes)}.log"
        self.processes.append(Process(command, log))
        return self.processes[-1]

    def server(self, *lines, number=1, wrapper=()):
        folder = self.folder / f"server{len(self.processes)}"
        self.processes.append(Server(folder, number, lines, wrapper))
        return self.processes[-1]

    def standalone(self, *lines, wrapper=()):
        return Ensemble([self.server(*lines, wrapper=wrapper)]).start().servers[0]

    def ensemble(self, *lines, observers=0):
        """Three voters, then the observers; not started yet."""
        roles = ["participant"] * 3 + ["observer"] * observers
        members = [f"server.{n}={HOST}:{free_port()}:{free_port()}:{role}"
                   for n, role in enumerate(roles, 1)]
        return Ensemble([self.server(*members, *lines, number=n + 1) for n in range(len(roles))])

    def example(self, name, wrapper=()):
        """Three processes of an example that takes ID MEMBERS FOLDER; not started yet. The first
        gets `wrapper`."""
        members = ",".join(f"{n}={HOST}:{free_port()}" for n in (1, 2, 3))
        return [self.process(*(wrapper if n == 1 else ()), BUILD / "examples" / name, n, members,
                             self.folder / f"{name}{n}") for n in (1, 2, 3)]

    def members(self, example, wrapper=()):
        return [member.start() for member in self.example(example, wrapper)]

    def close(self):
        for process in self.processes:
            process.kill()
            print(f"--- {process.log}\n{process.output()[-4000:]}")  # shown only for a failure
        # pytest keeps the folders of its last runs, and the tests of bulk data leave gigabytes.
        for file in self.folder.glob("server*/data/zab-*"):
            if file.stat().st_size > 4 << 20:
                file.unlink()
