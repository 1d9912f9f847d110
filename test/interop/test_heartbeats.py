"""Clients and their sessions while requests wait, leaders are missing and time-outs change."""
import ctypes
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import raw
from faults import Direction, Machine, Network, Relay, machines, spawn
from harness import BUILD, HOST, PATIENCE, Ensemble, free_port, wait_until
from reference import as_zookeeper, serves

TIMEOUT_MS = 4000
FLUSH_MS = 3900
PING = raw.request(-2, raw.PING)
NATIVE = b"\0zab1"  # the end of a handshake of release 0.1; later ones add their level
WINDOW = 4096  # open requests of one connection


def write(xid, size=1):
    return raw.request(xid, raw.SET_DATA, "/", raw.sized(bytes(size)), -1)


def states_of(client):
    """A list that gets every later change of a kazoo client's state."""
    states = []
    client.add_listener(states.append)
    return states


def zabctl(target, timeout_ms, *words):
    return BUILD / "zabctl", "--server", target.address, "--timeout", timeout_ms, *words


class Holder:
    """`zabctl lock`, with a command that only sleeps."""

    def __init__(self, lab, target, timeout_ms, path):
        command = "sh", "-c", f"echo running $$; exec sleep {2 * PATIENCE}"
        self.process = lab.process(*zabctl(target, timeout_ms, "lock", path, "--", *command))
        self.process.start().wait_for("running")
        self.command = Path("/proc", re.search(r"running (\d+)", self.process.output())[1])

    def holds(self):
        return self.command.exists()


@pytest.fixture
def slow_server(lab):
    """A server on its own, whose `disk` is fast until the test says otherwise."""
    server = lab.server()
    server.disk = Machine.of(lab, server)
    Ensemble([server]).start()
    return server


def test_no_client_is_lost_while_its_writes_wait_for_slow_flushes(lab, connect):
    ensemble = lab.ensemble()
    disks = machines(lab, ensemble.servers)
    follower = ensemble.start().followers()[0]
    patient, busy, flooding = (connect(follower, TIMEOUT_MS / 1000) for _ in range(3))
    states = [states_of(client) for client in (patient, busy, flooding)]
    holder = Holder(lab, follower, TIMEOUT_MS, "/lock")
    java = lab.process("/usr/share/zookeeper/bin/zkCli.sh", "-timeout", TIMEOUT_MS, "-server",
                       follower.address).start()
    java.wait_for("SyncConnected")

    for disk in disks.values():
        disk.flush_ms = FLUSH_MS
    newcomer = lab.process(*zabctl(ensemble, TIMEOUT_MS, "create", "/remote")).start()
    java.child.stdin.write(b"create /java\n")
    results = [patient.set_async("/", b"")]
    for _ in range(WINDOW + 2000):
        results.append(flooding.set_async("/", bytes(100)))
    while not results[0].ready():
        results.append(busy.set_async("/", b""))
        time.sleep(0.2)
    for result in results:
        result.get(timeout=PATIENCE)
    assert states == [[], [], []]
    assert newcomer.wait() == 0
    java.wait_for("Created /java")
    assert "Disconnected" not in java.output()
    assert holder.holds()
    for disk in disks.values():
        disk.flush_ms = 0


def test_the_c_library_outwaits_its_read_time_out(slow_server):
    """It sends no ping while a request is open, and leaves after 2/3 of its time-out."""
    library = ctypes.CDLL("libzookeeper_mt.so.2")
    library.zookeeper_init.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(
        library.zookeeper_init(slow_server.address.encode(), None, TIMEOUT_MS, None, None, 0))
    try:
        assert library.zoo_set(handle, b"/", b"", 0, -1) == 0
        time.sleep(0.5)  # the log is sealed, so the next write waits for one flush only
        slow_server.disk.flush_ms = TIMEOUT_MS * 7 // 8
        assert library.zoo_set(handle, b"/", b"", 0, -1) == 0
        assert slow_server.disk.slowed > 0
    finally:
        slow_server.disk.flush_ms = 0
        library.zookeeper_close(handle)


def test_ping_replies_pass_a_slow_write_as_each_kind_of_client_needs(slow_server, dial):
    classic, old, new, stalled = (dial(slow_server, timeout_ms=8000, tail=tail) for tail in (
        b"\0", NATIVE, NATIVE + raw.pack(2), NATIVE + raw.pack(2)))
    slow_server.disk.flush_ms = 2000
    for link in classic, old, new:
        link.send(write(1) + PING + raw.request(2, raw.EXISTS, "/", False))
    reads = 5000  # far more than the window and the usual backlog hold
    stalled.send(write(1) + raw.request(2, raw.GET_DATA, "/", False) * reads + PING)

    def xids(link, count):
        return [link.reply().xid for _ in range(count)]
    assert xids(classic, 2) == [-2, 1]
    slow_server.disk.flush_ms = 0
    assert xids(classic, 2) == [-2, 2]
    assert xids(old, 3) == [1, -2, 2]
    assert xids(new, 3) == [-2, 1, 2]
    assert xids(stalled, 2 + reads) == [-2, 1] + [2] * reads
    for link in classic, old, new, stalled:
        link.ok(raw.EXISTS, "/", False)  # no other reply is on its way


def test_a_client_whose_input_is_paused_hears_from_the_server(slow_server, dial):
    link = dial(slow_server, timeout_ms=2000)
    slow_server.disk.flush_ms = 4500
    count = 24
    spawn(link.send, write(1, 1000000) * count)
    link.socket.settimeout(2 * 2 / 3)
    while link.reply().xid == -2:
        pass
    slow_server.disk.flush_ms = 0
    for _ in range(count - 1):
        while link.reply().xid == -2:
            link.send(PING)


def test_a_frozen_client_expires_while_its_request_waits(lab, dial, connect):
    """The leader waits ten peer time-outs for a joiner that never comes."""
    ensemble = lab.ensemble("reconfigEnabled=true",
                            f"DigestAuthenticationProvider.superDigest={raw.SUPER_DIGEST}").start()
    zk, link = connect(ensemble), dial(ensemble.leader(), timeout_ms=TIMEOUT_MS - 1000)
    link.ok(raw.AUTH, 0, "digest", raw.SUPER)
    link.ok(*raw.create("/frozen", flags=1))
    absent = f"server.4={HOST}:{free_port()}:{free_port()}"
    link.send(raw.request(1, raw.RECONFIG, absent, "", "", raw.long(-1)) + write(2, 100) * 3000)
    frozen = last_reply = time.monotonic()
    while reply := link.reply():
        assert reply.xid == -2
        last_reply = time.monotonic()
    zk.sync("/")
    assert not zk.exists("/frozen")
    timeout = link.session.timeout_ms / 1000
    assert frozen < last_reply < time.monotonic() - timeout * 2 / 3
    assert time.monotonic() - frozen < 2 * timeout + 1


def test_the_backlog_of_a_frozen_client_does_not_keep_its_session(slow_server, dial):
    link = dial(slow_server, timeout_ms=2000)
    slow_server.disk.flush_ms = 500
    count = 20 * WINDOW
    link.send(write(1) * count)
    frozen = time.monotonic()
    answered = sum(reply.xid == 1 for reply in iter(link.reply, None))
    assert 0 < answered < count
    assert time.monotonic() - frozen < 2 * 2 + 2  # the expiry waits for flushes too


def test_a_client_is_let_go_after_a_third_of_its_own_time_out(lab, dial, connect):
    network = Network(lab, "peerTimeout=400")
    try:
        follower = network.ensemble.start().followers()[0]
        hasty, patient = dial(follower, timeout_ms=6000), connect(follower, 30)
        states = states_of(patient)
        network.links().shut()
        began = time.monotonic()
        result = patient.set_async("/", b"")
        wait_until(lambda: follower.mode() is None, "it has no leader")
        hasty.ok(raw.PING)
        assert hasty.call(raw.EXISTS, "/", False) is None
        assert 2 <= time.monotonic() - began < 3.4
        time.sleep(began + 4.5 - time.monotonic())
        assert dial(follower).session is None  # a new client is sent elsewhere at once
        network.links().open()
        result.get(timeout=PATIENCE)
        assert states == []
    finally:
        network.close()


def test_the_election_after_a_frozen_leader_drops_nobody(lab, connect):
    ensemble = lab.ensemble().start()
    leader, followers = ensemble.leader(), ensemble.followers()
    holders = [Holder(lab, server, TIMEOUT_MS, f"/lock{server.port}") for server in followers]
    clients = [connect(server, TIMEOUT_MS / 1000) for server in followers * 3]
    states = [states_of(client) for client in clients]
    time.sleep(1)
    leader.send_signal(signal.SIGSTOP)
    clients[0].set("/", b"")
    time.sleep(TIMEOUT_MS / 1000 * 2 / 3)
    assert not any(states) and all(holder.holds() for holder in holders)


class Door:
    """A relay from clients to a server. While it is closed, calls are refused."""

    def __init__(self, server):
        self.server, self.port = server, free_port()
        self.address = f"{HOST}:{self.port}"
        self.requests, self.replies = Direction(), Direction()
        self.open()

    def open(self):
        self.socket = socket.create_server((HOST, self.port))
        spawn(self._accept, self.socket)

    def _accept(self, door):
        with suppress(OSError):
            while True:
                spawn(self._relay, door.accept()[0])

    def _relay(self, caller):
        with caller, suppress(OSError):
            with socket.create_connection((HOST, self.server.port)) as callee:
                Relay(caller, callee).run(self.requests, self.replies)

    def close(self):
        with suppress(OSError), self.socket:
            self.socket.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("kind, timeout_ms", [("zabd", 12000), ("zookeeper", 40000)])
def test_a_shorter_time_out_after_a_restart_makes_no_second_holder(lab, connect, kind, timeout_ms):
    """Each holder resumes on its restarted server, and is then cut off in silence. Those at the
    second of each pair of doors never get the answer to their handshake."""
    ensemble = lab.ensemble()
    for server in ensemble.servers:
        (as_zookeeper(server) if kind == "zookeeper" else server).start()
    wait_until(lambda: all(map(serves, ensemble.servers)), "all serve")
    zk, server = connect(ensemble.leader()), ensemble.followers()[0]
    doors = [Door(server) for _ in range(4)]
    holders = {f"/lock{n}": Holder(lab, doors[n], timeout_ms, f"/lock{n}").holds for n in (0, 1)}
    for n in 2, 3:
        client = connect(doors[n], timeout_ms / 1000)
        assert client.Lock(f"/lock{n}").acquire()
        holders[f"/lock{n}"] = lambda client=client: client.connected

    for door in doors:
        door.close()
    server.kill()
    with open(server.config, "a") as config:
        config.write("maxSessionTimeout=4000\n")
    server.start()
    wait_until(lambda: serves(server), "it serves again")
    for door in doors[1::2]:
        door.replies.open.clear()
    for door in doors:
        door.open()
    wait_until(lambda: all(door.replies.stalls for door in doors[1::2])
               and server.word("cons").count("sid=") == len(doors) and holders["/lock2"](),
               "all have resumed")
    granted = set(re.findall(r",to=(\d+)", server.word("cons")))
    assert holders["/lock0"]() and holders["/lock1"]()
    for door in doors:
        door.requests.open.clear()
        door.replies.open.clear()
        door.close()

    def overlaps(path):
        wait_until(lambda: not zk.exists(path) or not zk.get_children(path), f"{path} is free")
        return holders[path]()
    with ThreadPoolExecutor(len(holders)) as pool:
        assert [path for path, both in zip(holders, pool.map(overlaps, holders)) if both] == []
    assert granted == {str(timeout_ms) if kind == "zabd" else "4000"}
    for door in doors:
        door.requests.open.set()
        door.replies.open.set()
