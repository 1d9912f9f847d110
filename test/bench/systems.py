"""Starts the systems under test on loopback, loads them and reads their resource use."""
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "interop"))
from harness import BUILD, HOST, Process, Server, free_port  # noqa: E402

Result = dict[str, float]
PROGRAMS = BUILD / "test/bench"
SCRATCH = BUILD / "bench-data"  # beside the build, since /tmp may not be a real disk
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

    def __init__(self, system: str, voters: int, lines: tuple[str, ...]) -> None:
        self.system = system
        members = [f"server.{n}={HOST}:{free_port()}:{free_port()}" for n in range(1, voters + 1)]
        settings = ["tickTime=2000", "initLimit=10", "syncLimit=2", "admin.enableServer=false"]
        self.servers = [Server(SCRATCH / str(n), n, [*members, *settings, *lines], ())
                        for n in range(1, voters + 1)]
        for server in self.servers if system == "ZooKeeper" else ():
            main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
            server.command = ["java", "-cp", JARS, main, str(server.config)]

    def settle(self) -> None:
        wait_for(lambda: all(s.mode() for s in self.servers if s.running()), "all members serve")

    def having(self, mode: str) -> Server:
        return next(s for s in self.servers if s.running() and s.mode() == mode)

    def epoch(self) -> int:
        return int(self.having("leader").figure("Zxid"), 16) >> 32

    def rss(self) -> int:
        """Of the member with the most."""
        return max(rss_bytes(server) for server in self.servers if server.running())

    def disk_bytes(self) -> int:
        sizes = subprocess.run(["du", "-sb", self.servers[0].data], capture_output=True, text=True)
        return int(sizes.stdout.split()[0])  # it also complains of files purged meanwhile

    def begin(self, work: str, root: str, on: list[Server],
              **settings: int) -> subprocess.Popen[str]:
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [PROGRAMS / "load", *options, work, root, *(str(s.port) for s in on)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def finish(self, load: subprocess.Popen[str], cpu_before: float = 0) -> Result:
        assert load.stdout is not None
        line = load.stdout.readline()
        cpu, rss = cpu_seconds(self.servers) - cpu_before, self.rss()
        load.communicate()
        if load.returncode != 0:
            sys.exit(f"the load failed on {self.system}:\n{self.servers[0].output()[-2000:]}")
        return complete(json.loads(line), cpu) | {"rss": rss}

    def load(self, work: str, root: str = "/keys", on: Server | None = None,
             **settings: int) -> Result:
        before = cpu_seconds(self.servers)
        return self.finish(self.begin(work, root, [on] if on else self.servers, **settings), before)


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
def cluster(system: str, *lines: str, voters: int = 3) -> Iterator[Cluster]:
    made: list[Cluster] = []

    def make() -> list[Process]:
        made.append(Cluster(system, voters, lines))
        return made[0].servers

    with running(make):
        made[0].settle()
        yield made[0]


def fail_over(c: Cluster, number: signal.Signals) -> Result:
    leader = c.having("leader")
    result = c.load("failover", on=c.having("follower"), links=1, pid=leader.child.pid,
                    signal=number.value)
    leader.kill()
    leader.start()
    c.settle()
    return result


def propose(program: str, seconds: int) -> Result:
    ports = [free_port() for _ in range(3)]

    def member(n: int) -> Process:
        (SCRATCH / str(n)).mkdir()
        return Process([PROGRAMS / program, n, SCRATCH / str(n), seconds, *ports],
                       SCRATCH / f"{n}.log")

    with running(lambda: [member(n) for n in (1, 2, 3)]) as members:
        time.sleep(seconds)
        wait_for(lambda: any(m.output() for m in members), f"{program} reports")
        output = "".join(m.output() for m in members)
        if not re.fullmatch(r"\{.*\}\n", output):
            sys.exit(output)
        # The processor time includes the second of warming up.
        return complete(json.loads(output), cpu_seconds(members) * seconds / (seconds + 1))


def read_locally() -> list[Result]:
    reader = Process([PROGRAMS / "local_read", SCRATCH, free_port(), free_port()], SCRATCH / "log")
    with running(lambda: [reader]):
        if reader.wait() != 0:
            sys.exit(reader.output())
        results: list[Result] = [json.loads(line) for line in reader.output().splitlines()]
        return [complete(result, result["seconds"]) for result in results]
