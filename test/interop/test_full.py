"""An ensemble that is full refuses growth, serves all else, starts again and can be emptied."""
import itertools
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kazoo.exceptions import RolledBackError, SystemZookeeperError

import raw
from harness import BUILD, ROOT, run, wait_until

MEMORY = 150_000_000
FULL = -1
CLIENTS = 6


def confine(servers, limit="data"):
    for server in servers:
        server.command[:0] = ["prlimit", f"--{limit}={MEMORY}"]


def pipeline(link, requests, size):
    """Sends in long bursts until a request is refused, and returns how many came before that."""
    done = 0
    burst = max(1, min(2000, 8_000_000 // (size + 1)))
    while batch := list(itertools.islice(requests, burst)):
        link.send(b"".join(raw.request(1, *each) for each in batch))
        errors = []
        while len(errors) < len(batch):
            reply = link.reply()
            assert reply is not None, "the connection was closed"
            errors += [reply.error] * (reply.xid == 1)
        assert set(errors) <= {0, FULL}
        if FULL in errors:  # a disk's limit wavers, so a later one may have got in
            return done + errors.index(FULL)
        done += len(errors)
    return done


class Crowd:
    """Clients that write at the same time, each to znodes of its own."""

    def __init__(self, dial, size, prefix="/"):
        self.prefix = prefix
        self.dial = dial
        self.size = size
        self.value = raw.sized(b"x" * size)
        self.counts = []

    def each(self, servers, operation, counts):
        links = [self.dial(servers[n % len(servers)]) for n in range(CLIENTS)]

        def work(n):
            requests = (operation(f"{self.prefix}{n}-{i}") for i in range(counts[n]))
            return pipeline(links[n], requests, self.size)
        with ThreadPoolExecutor(CLIENTS) as pool:
            return list(pool.map(work, range(CLIENTS)))

    def fill(self, servers, most=MEMORY):
        tail = raw.pack(self.value, raw.OPEN, 0)
        self.counts = self.each(servers, lambda path: (raw.CREATE, path, tail), [most] * CLIENTS)
        return sum(self.counts) * (self.size + 170)

    def overwrite(self, servers):
        done = self.each(servers, lambda path: (raw.SET_DATA, path, self.value, -1), self.counts)
        assert done == self.counts

    def delete(self, servers):
        assert self.each(servers, lambda path: (raw.DELETE, path, -1), self.counts) == self.counts

    def thin_out(self, servers):
        def delete_most(path):
            return (raw.EXISTS, path, False) if path.endswith("0") else (raw.DELETE, path, -1)
        assert self.each(servers, delete_most, self.counts) == self.counts

    def is_refused(self, server):
        return self.dial(server).call(*raw.create("/one-more-znode-", self.value, 2)).error == FULL


def restart(ensemble):
    for server in ensemble.servers:
        assert server.running()
        server.kill()
    ensemble.start()


def assert_sound(ensemble):
    for server in ensemble.servers:
        assert server.stop() == 0
        assert not re.search("halted|digest|out of memory", server.output())


def mebibytes(server, field):
    status = Path(f"/proc/{server.child.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) / 1024


@pytest.mark.parametrize("limit, size", [
    ("data", 0), ("data", 1000), ("data", 100_000), ("data", 1_000_000), ("as", 1000)])
def test_small_members_fill_up_restart_and_are_emptied(lab, dial, figure, limit, size):
    ensemble, crowd = lab.ensemble(), Crowd(dial, size)
    confine(ensemble.servers, limit)
    servers = ensemble.start().servers
    assert MEMORY / 6 < crowd.fill(servers) < MEMORY / 4
    for server in servers:
        server.wait_for("the tree is full")
    figure("MiB mapped at most", max(mebibytes(server, "VmPeak") for server in servers))
    restart(ensemble)
    assert all(crowd.is_refused(server) for server in servers)
    crowd.delete(servers)
    assert not any(crowd.is_refused(server) for server in servers)
    assert_sound(ensemble)


@pytest.mark.parametrize("size", [1000, 300_000, 1_000_000])
def test_a_full_tree_is_overwritten_while_snapshots_run(lab, dial, figure, size):
    ensemble, crowd = lab.ensemble("snapSizeLimitInKb=1024"), Crowd(dial, size)
    confine(ensemble.servers)
    servers = ensemble.start().servers
    crowd.fill(servers)
    before = set(servers[0].data.glob("zab-snapshot.*"))
    for _ in range(3):
        crowd.overwrite(servers)
    wait_until(lambda: set(servers[0].data.glob("zab-snapshot.*")) - before, "there is a snapshot")
    figure("MiB mapped at most", max(mebibytes(server, "VmPeak") for server in servers))
    assert_sound(ensemble)


def test_large_values_follow_small_ones_that_left_holes(lab, dial, figure):
    ensemble, small, large = lab.ensemble(), Crowd(dial, 1000), Crowd(dial, 1_000_000, "/large")
    confine(ensemble.servers)
    servers = ensemble.start().servers
    small.fill(servers)
    small.thin_out(servers)
    assert large.fill(servers) > MEMORY / 8
    for _ in range(3):
        large.overwrite(servers)
    figure("MiB mapped at most", max(mebibytes(server, "VmPeak") for server in servers))
    assert_sound(ensemble)


@pytest.mark.parametrize("away", [False, True])
def test_the_smallest_voter_sets_the_limit(lab, dial, away):
    ensemble, crowd = lab.ensemble(), Crowd(dial, 100_000)
    small, *large = ensemble.servers
    confine([small])
    ensemble.start()
    if away:
        for server in ensemble.servers:
            server.stop()
        for server in large:
            server.start()
        ensemble.leader()
    assert MEMORY / 6 < crowd.fill(large, most=300) < MEMORY / 4
    if away:
        small.start()
        ensemble.leader()
    assert crowd.is_refused(small)
    crowd.delete([small])
    assert not crowd.is_refused(small)
    assert_sound(ensemble)


@pytest.mark.parametrize("size", [1000, 100_000])
def test_memory_comes_back(lab, dial, figure, size):
    """What stays is mostly the 16 MiB of history for watches."""
    server, crowd = lab.standalone(), Crowd(dial, size)
    crowd.fill([server], most=120_000_000 // size // CLIENTS)
    dial(server).ok(*raw.create("/on-top-of-the-heap", crowd.value))
    assert mebibytes(server, "VmRSS") > 120
    crowd.delete([server])
    for when in ("after the deletes", "after a restart"):
        wait_until(lambda: mebibytes(server, "VmRSS") < 40, f"memory is back {when}")
        figure(f"MiB {when}", mebibytes(server, "VmRSS"))
        server.kill()
        server.start()
        wait_until(server.mode, "it serves")


@pytest.fixture
def full(lab):
    """A limit that the built-in znodes and two sessions are over."""
    return lab.standalone("treeSizeLimitInKb=1")


def test_kazoo_reports_it_and_goes_on(full, connect):
    zk = connect(full)
    session = zk.client_id
    with pytest.raises(SystemZookeeperError):
        zk.create("/a", bytes(1000))
    both = zk.transaction()
    both.check("/", 0)
    both.create("/a", bytes(1000))
    assert [type(each) for each in both.commit()] == [RolledBackError, SystemZookeeperError]
    assert zk.get_children("/") == ["zookeeper"] and zk.client_id == session
    assert len(re.findall(r"footprint is \d+ bytes, and the limit is 1024;", full.output())) == 1


def test_the_java_client_reports_it_and_goes_on(full):
    done = run("/usr/share/zookeeper/bin/zkCli.sh", "-server", full.address,
               input=f"create /a {'x' * 1000}\nls /\nquit\n")
    assert "SystemError for /a" in done.stderr + done.stdout and "[zookeeper]" in done.stdout


def test_the_c_client_reports_it_and_goes_on(lab, full):
    program = lab.folder / "c_client_full"
    built = run(*os.environ.get("CC", "cc").split(), ROOT / "test/interop/c_client_full.c", "-o",
                program, "-pthread", "-lzookeeper_mt")
    assert built.returncode == 0, built.stderr
    assert run(program, full.address).stdout == "system error\nsystem error\nok\n"


@pytest.mark.parametrize("command", [["create", "/a", "x" * 1000], ["lock", "/a", "--", "true"]])
def test_zabctl_names_the_cause(full, command):
    done = run(BUILD / "zabctl", "--server", full.address, *command)
    assert done.returncode == 1 and "the tree is full" in done.stderr
