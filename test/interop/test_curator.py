"""Curator, unchanged, across kills of the ensemble's leader: its recipes on their own, and then
against libzab's claims on the same paths. One JVM runs it all."""
import collections
import itertools
import os
import re

import pytest
from kazoo.exceptions import NoNodeError

from harness import BUILD, ROOT, Ensemble, Lab, run, wait_until

SOURCES = ROOT / "test/interop/curator"
JARS = ":".join(f"/usr/share/java/{name}.jar" for name in (
    "curator-client", "curator-framework", "curator-recipes", "guava", "zookeeper",
    "zookeeper-jute", "slf4j-api", "slf4j-nop"))
QUICK = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xmx256m"]
PERMITS = 2  # as in both claimants
LINES = {"lock": ["lock"] * 4, "leader": ["leader"] * 4, "permit": ["permit"] * 4,
         "readwrite": ["write", "read", "read", "write", "read"]}

Claim = collections.namedtuple("Claim", "side name kind")
_numbers = itertools.count()


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("curator"))
    # Less `path`, as the manifest of Debian's zookeeper.jar names a jar that may not be installed.
    built = run("javac", *(f"-J{flag}" for flag in QUICK), "-Xlint:all,-path", "-Werror",
                "-cp", JARS, "-d", lab.folder, *SOURCES.glob("*.java"))
    assert built.returncode == 0, built.stderr
    yield lab.process("java", *QUICK, "-cp", f"{JARS}:{lab.folder}", "Driver").start()
    lab.close()


@pytest.fixture(scope="module")
def claimant(tmp_path_factory):
    program = tmp_path_factory.mktemp("claimant") / "claimant"
    built = run(*os.environ.get("CC", "cc").split(), f"-I{ROOT}/include", SOURCES / "claimant.c",
                BUILD / "libzab.a", "-pthread", "-o", program)
    assert built.returncode == 0, built.stderr
    return program


def leader_first(ensemble):
    return ",".join(server.address for server in [ensemble.leader(), *ensemble.followers()])


def send(program, line):
    program.child.stdin.write(f"{line}\n".encode())


def ask(program, line, answer):
    """Sends a line, and returns the first line printed since that matches `answer`."""
    start = len(program.output())
    send(program, line)
    return wait_until(lambda: re.search(f"^{answer}$", program.output()[start:], re.M),
                      f"{program.log} answers {line!r}")[0]


@pytest.mark.parametrize("name", ["mutex", "latch", "cache", "persistent_node", "transactions",
                                  "containers", "ensemble_tracker"])
def test_a_recipe_across_a_leader_kill(lab, java, name):
    ensemble = lab.ensemble("znode.container.checkIntervalMs=100").start()
    verdict = f"(passed|failed) {name}"
    asked = ask(java, f"{name} {leader_first(ensemble)}", f"(kill the leader|{verdict})")
    assert asked == "kill the leader", java.output()
    ensemble.leader().kill()
    assert ask(java, "killed", verdict) == f"passed {name}", java.output()


class Contest:
    """The claims on each path, of two programs. One is held from its "holds" until our "drop"."""

    def __init__(self, ensemble, zk, sides):
        self.ensemble, self.zk, self.sides = ensemble, zk, sides
        self.starts = [len(side.output()) for side in sides]
        self.lines = collections.defaultdict(list)

    def take(self, path, side, kind):
        claim = Claim(side, f"{('c', 'java')[self.sides.index(side)]}{next(_numbers)}", kind)
        self.lines[path].append(claim)
        send(side, f"take {claim.name} {kind} {path}")

    def drop(self, path, claim):
        self.lines[path].remove(claim)
        send(claim.side, f"drop {claim.name}")

    def holders(self, path):
        output = "".join(side.output()[start:] for side, start in zip(self.sides, self.starts))
        assert not re.search("^failed", output, re.M), output
        held = [claim for claim in self.lines[path] if f"holds {claim.name}\n" in output]
        assert held == admitted(held), f"these hold {path} at once"
        return held

    def znodes(self, path):
        """The paths of the ephemerals at or below `path`."""
        try:
            children, stat = self.zk.retry(self.zk.get_children, path, include_data=True)
        except NoNodeError:
            return set()
        own = {path} if stat.ephemeralOwner else set()
        return own.union(*(self.znodes(f"{path}/{child}") for child in children))

    def await_turn(self, path):
        wait_until(lambda: self.holders(path) == admitted(self.lines[path]),
                   f"the front of the line holds {path}")


def admitted(line):
    """Those at the front of a line that may hold at once."""
    readers = list(itertools.takewhile(lambda claim: claim.kind == "read", line))
    return readers or line[:PERMITS if line and line[0].kind == "permit" else 1]


@pytest.fixture(params=["embedded", "remote"])
def contest(request, lab, connect, java, claimant):
    """An embedded claimant takes the place of an observer, so that it is never the one killed."""
    *voters, observer = lab.ensemble(observers=1).servers
    ensemble = Ensemble(voters).start()
    arguments = [ensemble.address]
    if request.param == "embedded":
        listed = re.findall(r"^server\.(\d)=(.*):\d+:(\w+)$", observer.config.read_text(), re.M)
        members = ",".join(f"{n}={address}/{role}" for n, address, role in listed)
        arguments = [4, members.replace("/participant", ""), observer.data]
    c = lab.process(claimant, *arguments).start()
    ask(java, f"claimant {leader_first(ensemble)}", "ready")
    yield Contest(ensemble, connect(ensemble.followers()[0]), [c, java])
    ask(java, "end", "passed claimant")


def test_c_and_java_keep_one_line_across_a_leader_kill(contest):
    for (name, kinds), first in itertools.product(LINES.items(), (0, 1)):
        path = f"/{name}{first}"
        for place, kind in enumerate(kinds, first):
            before = contest.znodes(path)
            contest.take(path, contest.sides[place % 2], kind)
            wait_until(lambda: contest.znodes(path) - before, f"a claim stands in {path}")
            contest.await_turn(path)

    contest.ensemble.leader().kill()
    contest.ensemble.leader()
    for path, line in contest.lines.items():
        while line:
            contest.await_turn(path)
            if line[0].kind == "leader":  # LeaderLatch.getLeader reads the name from here
                contest.zk.retry(contest.zk.sync, path)
                front = min(contest.znodes(path), key=lambda znode: znode[-10:])
                assert contest.zk.get(front)[0].decode() == line[0].name
            contest.drop(path, line[0])
        wait_until(lambda: not contest.znodes(path), f"nothing is left in {path}")


def test_c_and_java_exclude_each_other_while_the_leader_dies(contest):
    """Every holder drops its claim and takes another, so requests are in flight at the kill."""
    contenders = {"/lock": ["lock", "lock"], "/permit": ["permit", "permit"],
                  "/readwrite": ["read", "write"]}
    for side, (path, kinds) in itertools.product(contest.sides, contenders.items()):
        for kind in kinds:
            contest.take(path, side, kind)

    def pass_on(turns, again=True):
        for path in contenders:
            for claim in contest.holders(path):
                contest.drop(path, claim)
                turns[claim.side, claim.kind] += 1
                if again:
                    contest.take(path, claim.side, claim.kind)

    def all_take_turns():
        turns = collections.Counter()
        wait_until(lambda: pass_on(turns) or len(turns) == 8 and min(turns.values()) >= 5,
                   "both sides have had turns at all four kinds")

    leader = contest.ensemble.leader()
    all_take_turns()
    leader.kill()
    all_take_turns()
    wait_until(lambda: pass_on(collections.Counter(), again=False)
               or not any(contest.lines.values()), "every claim has had its turn")
    wait_until(lambda: not any(map(contest.znodes, contenders)), "no znode is left behind")
