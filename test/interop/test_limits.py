"""Strangers, oversized requests, floods and scarce descriptors harm no other client."""
import itertools
import os
import resource
import select
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import raw
from harness import HOST, NOT_SERVING, PATIENCE, Ensemble, free_port, wait_until
from raw import request
from workload import multi, read_tree

GIB = 1 << 30
CAPPED = ["prlimit", f"--as={GIB}"]
BAD_ARGUMENTS, NO_NODE = -8, -101


def assert_served(link):
    link.ok(raw.GET_CHILDREN, "/", True)
    link.ok(raw.SYNC, "/")
    link.ok(*raw.create("/served", flags=2))


@pytest.mark.parametrize("stranger, complaint", [
    ("no secret", "secret"), ("wrong secret", "secret"), ("own secret", "another ensemble")])
def test_a_stranger_with_a_later_history_changes_nothing(lab, dial, stranger, complaint):
    for name in ("own secret", "wrong secret"):
        (lab.folder / name).write_text(f"{name} of sixteen or more bytes\n")
    members = [f"server.{n}={HOST}:{free_port()}" for n in (1, 2, 3)]

    def found(secret, path, epochs):
        lines = [f"peerSecretFile={lab.folder / secret}"] * (secret != "no secret")
        ensemble = Ensemble([lab.server(*members, *lines, number=n) for n in (1, 2, 3)])
        for _ in range(epochs):
            ensemble.start()
            for server in ensemble.servers:
                dial(server).ok(*raw.create(path, flags=2))
            for server in ensemble.servers:
                server.stop()
        return ensemble.servers

    outsider = found(stranger, "/theirs", epochs=3)[2]
    ours = Ensemble(found("own secret", "/ours", epochs=1)[:2]).start()
    leader = ours.leader()
    before, epoch = read_tree(leader), dial(leader).session.id >> 32

    outsider.start()
    wait_until(lambda: complaint in "".join(server.output() for server in ours.servers),
               "the stranger is named")
    time.sleep(0.5)
    assert outsider.word("srvr") == NOT_SERVING
    assert ours.leader() is leader and dial(leader).session.id >> 32 == epoch
    assert [read_tree(server) for server in ours.servers] == [before, before]

    ours.followers()[0].kill()
    wait_until(lambda: leader.word("srvr") == NOT_SERVING, "the stranger makes no quorum")
    assert outsider.word("srvr") == NOT_SERVING


def test_depth_and_size_are_refused_and_the_connection_lives(lab, dial):
    link = dial(lab.standalone())
    link.ok(*multi(*(raw.create("/d" * depth) for depth in range(1, 901))))
    link.ok(*multi(*(raw.create("/d" * depth) for depth in range(901, 1025))))
    assert link.call(*raw.create("/d" * 1025)).error == BAD_ARGUMENTS
    link.ok(*raw.create("/" + "p" * 65534))
    assert link.call(*raw.create("/" + "p" * 65535)).error == BAD_ARGUMENTS

    # A frame bounds a multi long before its own limit on operations does.
    link.ok(*multi(*[(raw.SET_DATA, "/d", "", -1)] * 40000))
    assert link.call(*multi((raw.DELETE, "/d" * 1024, -1),
                            raw.create("/" + "q" * 65535))).error == BAD_ARGUMENTS
    link.ok(raw.EXISTS, "/d" * 1024, False)
    assert_served(link)


def flood(links, requests, volume, good, read=False):
    """Sends on all links until `volume` bytes have gone, or none takes any more. Meanwhile `good`
    must be served. Returns the bytes sent, and the number of links that were dropped."""
    sockets = {link.socket.fileno(): link.socket for link in links}
    unsent = dict.fromkeys(sockets, b"")
    poller = select.poll()
    for fd, each in sockets.items():
        each.setblocking(False)
        poller.register(fd, select.POLLOUT | (select.POLLIN if read else 0))
    sent, due, deadline = 0, 0, time.monotonic() + PATIENCE
    while sent < volume and unsent and (ready := poller.poll(1000)):
        for fd, events in ready:
            try:
                if events & select.POLLIN and not sockets[fd].recv(1 << 20):
                    raise ConnectionError
                if events & ~select.POLLIN:
                    unsent[fd] = unsent[fd] or memoryview(next(requests))
                    count = sockets[fd].send(unsent[fd])
                    sent, unsent[fd] = sent + count, unsent[fd][count:]
            except ConnectionError:
                poller.unregister(fd)
                del unsent[fd]
        if time.monotonic() > due:
            assert_served(good)
            due = time.monotonic() + 0.05
            assert due < deadline
    assert_served(good)
    return sent, len(links) - len(unsent)


@pytest.fixture
def capped(lab, dial):
    """Default settings, but for letting one address stand in for many."""
    server = lab.standalone("maxClientCnxns=0", wrapper=CAPPED)
    yield server
    assert_served(dial(server))
    assert server.stop() == 0
    assert "memory" not in server.output().replace(str(lab.folder), "")


def long_watches():
    tail = b"w" * 60000
    return (request(1, raw.EXISTS, raw.sized(b"/%d" % n + tail), True) for n in itertools.count())


def test_one_client_cannot_watch_without_end(capped, dial):
    good, greedy = dial(capped), dial(capped)
    for count, frame in enumerate(itertools.islice(long_watches(), 20000)):
        greedy.send(frame)
        if (error := greedy.reply().error) != NO_NODE:
            break
    assert error == BAD_ARGUMENTS and count > 3000
    assert_served(good)
    greedy.ok(raw.REMOVE_WATCHES, "/0" + "w" * 60000, 3)
    assert_served(greedy)


def test_many_clients_cannot_watch_without_end(capped, dial):
    good, links = dial(capped), [dial(capped) for _ in range(50)]
    _, dropped = flood(links, long_watches(), GIB, good, read=True)
    assert dropped > 0 and "holds the most" in capped.output()


def test_a_million_ordinary_watches_fit(capped, dial):
    link = dial(capped)
    path = "/services/payments/instances/eu-west/instance-{:07}".format
    for start in range(0, 1000000, 10000):
        paths = [path(n) for n in range(start, start + 10000)]
        link.ok(raw.SET_WATCHES, bytes(8), [], paths, [])
    for end in itertools.accumulate(f"/{name}" for name in path(0).split("/")[1:]):
        link.ok(*raw.create(end))
    link.ok(*raw.create(path(999999)))
    assert link.take_events() == [(raw.CREATED, path(0)), (raw.CREATED, path(999999))]


def test_clients_that_never_read_are_slowed_or_dropped(capped, dial):
    good, links = dial(capped), [dial(capped) for _ in range(300)]
    good.ok(*raw.create("/large", "x" * 1000000))
    for link in links:
        link.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
    reads = itertools.repeat(request(1, raw.GET_DATA, "/large", False) * 2000)
    sent, dropped = flood(links, reads, GIB, good)
    assert sent < GIB and dropped > 0


def test_watchers_that_never_read_are_dropped(capped, dial):
    good, links = dial(capped), [dial(capped) for _ in range(50)]
    path = "/" + "e" * 60000
    good.ok(*raw.create(path))
    for link in links:
        link.ok(raw.ADD_WATCH, "/", 1)
    for _ in range(250):
        good.ok(raw.SET_DATA, path, "", -1)
    assert "holds the most" in capped.output()


def test_one_multi_that_wakes_everyone_many_times(capped, dial):
    good, links = dial(capped), [dial(capped) for _ in range(500)]
    for link in links:
        link.ok(raw.ADD_WATCH, "/", 0)
    good.ok(*multi(*[(raw.SET_DATA, "/", "", -1)] * 45000))
    assert all(link.reply() is None for link in links[::50])


@pytest.mark.parametrize("size, volume", [(10, 20 << 20), (1000000, 200 << 20)])
def test_a_flood_of_writes_is_slowed(capped, dial, size, volume):
    good, links = dial(capped), [dial(capped) for _ in range(50)]
    good.ok(*raw.create("/flooded"))
    writes = request(1, raw.SET_DATA, "/flooded", "x" * size, -1) * (1 + 10000 // size)
    sent, dropped = flood(links, itertools.repeat(writes), volume, good, read=True)
    assert dropped == 0 and sent > 0


def test_one_large_write_from_each_of_many_clients(capped, dial):
    good, links = dial(capped), [dial(capped) for _ in range(900)]
    write = request(1, raw.SET_DATA, "/", "x" * 1000000, -1)
    for link in links:
        with suppress(ConnectionError):
            link.send(write)
    assert_served(good)


def cpu_seconds(server):
    fields = Path(f"/proc/{server.child.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("foreseen", [True, False])
def test_more_clients_than_descriptors(lab, dial, foreseen):
    """A limit that falls after the start is like a host that uses up the descriptors itself."""
    server = lab.standalone("maxClientCnxns=0", "snapSizeLimitInKb=4096",
                            wrapper=["prlimit", "--nofile=64"] * foreseen)
    good = dial(server)
    resource.prlimit(server.child.pid, resource.RLIMIT_NOFILE, (64, 64))
    with ExitStack() as crowd:
        for _ in range(200):
            crowd.enter_context(socket.create_connection((HOST, server.port))).send(raw.greeting())
        server.wait_for("too many connections" if foreseen else "cannot accept connections")
        before = cpu_seconds(server)
        time.sleep(1)
        assert cpu_seconds(server) - before < 0.2

        files = set(server.data.iterdir())
        for _ in range(60):
            good.ok(raw.SET_DATA, "/", "x" * 1000000, -1)
            time.sleep(0.01)  # so that waiting clients get their chance at a freed descriptor
        assert {file.name.split(".")[0] for file in set(server.data.iterdir()) - files} >= {
            "zab-log", "zab-snapshot"}
    wait_until(lambda: server.word("ruok"), "it accepts again")
    assert_served(dial(server))
    assert server.stop() == 0
