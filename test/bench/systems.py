"""Starts the systems under test on loopback, loads them and reads their resource use."""
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "interop"))
from harness import BUILD, HOST, ROOT, Process, Server, free_port  # noqa: E402, F401

Result = dict[str, float]
PROGRAMS = BUILD / "test/bench"
SCRATCH = BUILD / "bench-data"  # beside the build, since /tmp may not be a real disk
IN_FLIGHT = 12 * 64
JARS = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-nop.jar"


def wait_for(condition: Callable[[], object], what: str) -> float:
    """Returns the seconds that it took."""
    start = time.monotonic()
    while not condition():
        if time.monotonic() - start > 180:
            sys.exit(f"gave up waiting until {what}")
        time.sleep(0.005)
    return time.monotonic() - start


def rss_bytes(process: Process) -> int:
    pages = Path(f"/proc/{process.child.pid}/statm").read_text().split()[1]
    return int(pages) * os.sysconf("SC_PAGE_SIZE")


def cpu_seconds(processes: list[Process]) -> float:
    """Of all their threads, in the kernel too."""
    stats = (Path(f"/proc/{p.child.pid}/stat").read_text() for p in processes if p.running())
    ticks = (stat.rpartition(")")[2].split()[11:13] for stat in stats)
    return sum(int(user) + int(system) for user, system in ticks) / os.sysconf("SC_CLK_TCK")


def live_heap_bytes(process: Process) -> int:
    """A JVM's, after a full collection."""
    command = ["jcmd", str(process.child.pid), "GC.class_histogram"]
    return int(subprocess.check_output(command, text=True).split()[-1])


class Cluster:
    """zabd or ZooKeeper, from the same zoo.cfg."""

    def __init__(self, system: str, voters: int, extra: tuple[str, ...]) -> None:
        self.system = system
        members = [f"server.{n}={HOST}:{free_port()}:{free_port()}" for n in range(1, voters + 1)]
        settings = ["tickTime=2000", "initLimit=10", "syncLimit=2", "admin.enableServer=false",
                    "maxClientCnxns=0", *extra]
        self.metrics_ports = {}
        self.servers = []
        for n in range(1, voters + 1):
            port = free_port()
            lines = [*members, *settings, f"metricsProvider.httpPort={port}"]
            self.servers.append(Server(SCRATCH / str(n), n, lines, ()))
            self.metrics_ports[self.servers[-1]] = port
        for server in self.servers if system == "ZooKeeper" else ():
            main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
            server.command = ["java", "-cp", JARS, main, str(server.config)]

    def running(self) -> list[Server]:
        return [server for server in self.servers if server.running()]

    def settle(self) -> None:
        wait_for(lambda: all(server.mode() for server in self.running()), "all members serve")

    def having(self, mode: str) -> Server:
        return next(server for server in self.running() if server.mode() == mode)

    def most(self, *names: str) -> list[float]:
        """The highest value of each of zabd's metrics on any member."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        pages = "".join(opener.open(f"http://{HOST}:{self.metrics_ports[server]}/metrics",
                                    timeout=60).read().decode() for server in self.running())
        return [max(map(float, re.findall(f"(?m)^zab_{name} (.*)$", pages))) for name in names]

    @contextmanager
    def observed(self) -> Iterator[Result]:
        """For zabd, the result gets the longest turn in the block, and whether it elected."""
        result: Result = {}
        if self.system != "zabd":
            yield result
            return
        self.settle()
        for server in self.running():
            server.word("srst")
        epoch_before, = self.most("epoch")
        yield result
        self.settle()
        turn, cpu, epoch = self.most("longest_turn_seconds", "longest_turn_cpu_seconds", "epoch")
        result |= {"turn": 1e6 * turn, "turn_cpu": 1e6 * cpu, "elected": epoch != epoch_before}

    def rss(self) -> int:
        """Of the member with the most."""
        return max(rss_bytes(server) for server in self.running())

    def disk_bytes(self) -> int:
        sizes = subprocess.run(["du", "-sb", self.servers[0].data], capture_output=True, text=True)
        return int(sizes.stdout.split()[0])  # it also complains of files purged meanwhile

    def begin(self, work: str, root: str, on: list[Server],
              **settings: int) -> subprocess.Popen[str]:
        return begin_load(work, root, [server.port for server in on], **settings)

    def await_result(self, load: subprocess.Popen[str]) -> str:
        """The load's sessions stay until it is released."""
        assert load.stdout is not None
        return load.stdout.readline()

    def release(self, load: subprocess.Popen[str]) -> None:
        load.communicate()
        if load.returncode != 0:
            sys.exit(f"the load failed on {self.system}:\n{self.servers[0].output()[-2000:]}")

    def finish(self, load: subprocess.Popen[str], cpu_before: float = 0) -> Result:
        line = self.await_result(load)
        cpu, rss = cpu_seconds(self.servers) - cpu_before, self.rss()
        self.release(load)
        return complete(json.loads(line), cpu) | {"rss": rss}

    def load(self, work: str, root: str = "/keys", on: Server | None = None,
             **settings: int) -> Result:
        with self.observed() as result:
            before = cpu_seconds(self.servers)
            load = self.begin(work, root, [on] if on else self.running(), **settings)
            result |= self.finish(load, before)
        return result


def begin_load(work: str, root: str, ports: list[int], **settings: int) -> subprocess.Popen[str]:
    options = [f"--{name}={value}" for name, value in settings.items()]
    command = [PROGRAMS / "load", *options, work, root, *map(str, ports)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def complete(result: Result, cpu: float) -> Result:
    count = result["count"]
    return result | {"rate": count / result["seconds"], "cpu": cpu * 1e6 / count}


@contextmanager
def running(make: Callable[[], list[Process]]) -> Iterator[list[Process]]:
    """Processes in a fresh scratch folder, of which nothing is left afterwards."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir()
    processes = make()
    try:
        yield [process.start() for process in processes]
    finally:
        for process in processes:
            process.kill()
        shutil.rmtree(SCRATCH)
        os.sync()


@contextmanager
def cluster(system: str, voters: int = 3, extra: tuple[str, ...] = ()) -> Iterator[Cluster]:
    made: list[Cluster] = []

    def make() -> list[Process]:
        made.append(Cluster(system, voters, extra))
        return made[0].servers

    with running(make):
        made[0].settle()
        yield made[0]


def fail_over(c: Cluster, number: signal.Signals) -> Result:
    leader = c.having("leader")
    with c.observed() as result:
        result |= c.finish(c.begin("failover", "/keys", [c.having("follower")], links=1,
                                   pid=leader.child.pid, signal=number.value))
        leader.kill()
    leader.start()
    c.settle()
    return result


def restart(c: Cluster, follower: Server) -> Result:
    with c.observed() as result:
        follower.kill()
        follower.start()
        result["p50"] = 1e6 * wait_for(follower.mode, "it serves again")
    return result


def idle_servers(work: str, **settings: int) -> Result:
    """The same load on three servers that do no work, beside a cluster that is left at rest."""
    ports = [free_port() for _ in range(3)]
    servers = [Process([PROGRAMS / "idle_server", port], SCRATCH / f"{port}.log") for port in ports]
    try:
        for server in servers:
            server.start().wait_for("listening")
        line, _ = begin_load(work, "/keys", ports, **settings).communicate()
        return complete(json.loads(line), cpu_seconds(servers))
    finally:
        for server in servers:
            server.kill()


def bare_disk(value_bytes: int, seconds: int) -> Result:
    """The values a second that the disk takes from three writers beside a cluster at rest. Each
    flushes after as many as a load has in flight, and goes round a file of 64 such batches."""
    batch = os.urandom(IN_FLIGHT * value_bytes)

    def write(number: int) -> float:
        with open(SCRATCH / f"disk{number}", "wb", buffering=0) as file:
            os.unlink(file.name)
            start, batches = time.monotonic(), 0
            while time.monotonic() - start < seconds:
                os.pwrite(file.fileno(), batch, batches % 64 * len(batch))
                os.fdatasync(file.fileno())
                batches += 1
            return batches * IN_FLIGHT / (time.monotonic() - start)

    with ThreadPoolExecutor(3) as writers:
        return {"rate": sum(writers.map(write, range(3))) / 3}


def propose(program: str, seconds: int) -> Result:
    ports = [free_port() for _ in range(3)]

    def member(n: int) -> Process:
        (SCRATCH / str(n)).mkdir()
        return Process([PROGRAMS / program, n, SCRATCH / str(n), seconds, *ports],
                       SCRATCH / f"{n}.log")

    with running(lambda: [member(n) for n in (1, 2, 3)]) as members:
        time.sleep(seconds)
        wait_for(lambda: any(m.output() for m in members), f"{program} reports")
        cpu = cpu_seconds(members) * seconds / (seconds + 1)  # less the second of warming up
        if program == "zab_proposer":  # at the end of its input, each prints its turns
            for process in members:
                process.child.stdin.close()
            wait_for(lambda: all("turn" in m.output() for m in members), "the turns are reported")
        output = "".join(m.output() for m in members)
        if not re.fullmatch(r"(\{.*\}\n)+", output):
            sys.exit(output)
        result: Result = {}
        for line in output.splitlines():
            result |= {key: max(value, result.get(key, 0))
                       for key, value in json.loads(line).items()}
        return complete(result, cpu)


def embedded(work: str, size: int) -> Result:
    """Does one of the works of embedded/, in a process of its own."""
    ports = [free_port() for _ in range(4)]
    host = Process([PROGRAMS / "embedded/main", work, size, SCRATCH, *ports], SCRATCH / "log")
    with running(lambda: [host]):
        wait_for(lambda: not host.running(), f"{work} ends")
        if host.wait() != 0:
            sys.exit(f"{work} of {size} failed: {host.output()}")
        result: Result = json.loads(host.output())
        return result
