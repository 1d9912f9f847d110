"""Members find each other, and only each other: copies, moves, old releases, noise and names."""
import random
import shutil
import signal
import socket
import struct
import time
from contextlib import closing

import pytest

import raw
from faults import Direction, Network
from harness import BUILD, HOST, NOT_SERVING, PATIENCE, Ensemble, free_port, run, wait_until
from names import Names
from workload import read_tree

OTHER_HOST = "127.0.0.2"


def member_lines(ports, hosts=(HOST,) * 3):
    return [f"server.{n + 1}={hosts[n]}:{ports[n]}" for n in range(3)]


def copy_of(lab, server, number, lines):
    """Starts a copy of the folder of a server, which is paused meanwhile if it runs."""
    copy = lab.server(*lines, number=number)
    server.send_signal(signal.SIGSTOP)
    shutil.copytree(server.data, copy.data, dirs_exist_ok=True)
    server.send_signal(signal.SIGCONT)
    return copy.start()


def start_with_copy(lab, number):
    """Returns the ensemble and the copy, once all have logged both addresses."""
    ports = [free_port() for _ in range(3)]
    ensemble = Ensemble([lab.server(*member_lines(ports), number=n) for n in (1, 2, 3)]).start()
    number = number or ensemble.servers.index(ensemble.leader()) + 1
    first, elsewhere = ensemble.servers[number - 1], list(ports)
    elsewhere[number - 1] = free_port()
    copy = copy_of(lab, first, number, member_lines(elsewhere))
    old, new = (f"{HOST} port {each[number - 1]}" for each in (ports, elsewhere))
    for peer in set(ensemble.servers) - {first}:
        peer.wait_for(f"second member {number} at {new}: the first is still running at {old}")
    copy.wait_for(f"process at {new}: another member {number} is still running at {old}")
    return ensemble, copy


def assert_all_write(ensemble, dial):
    ensemble.leader()
    for server in ensemble.servers:
        dial(server).ok(*raw.create("/written", flags=2))


@pytest.mark.parametrize("number", [1, 2, 3, None], ids=["1", "2", "3", "leader"])
def test_a_copy_is_refused_while_the_first_lives(lab, dial, number):
    ensemble, copy = start_with_copy(lab, number)
    assert_all_write(ensemble, dial)
    for peer in ensemble.servers:
        if "second member" in peer.output():
            peer.kill()
            peer.start()
            assert_all_write(ensemble, dial)
    assert copy.word("srvr") == NOT_SERVING


def test_a_copy_does_not_displace_a_paused_member(lab, dial):
    ensemble, copy = start_with_copy(lab, 3)
    ensemble.servers[2].send_signal(signal.SIGSTOP)
    time.sleep(3)
    assert copy.word("srvr") == NOT_SERVING
    ensemble.servers[2].send_signal(signal.SIGCONT)
    assert_all_write(ensemble, dial)


def test_a_copy_gets_in_once_the_first_is_gone(lab, dial):
    ensemble, copy = start_with_copy(lab, 3)
    ensemble.servers[2].kill()
    assert_all_write(Ensemble([*ensemble.servers[:2], copy]), dial)


def test_version_1_is_refused_and_told_why(lab):
    """The test plays a member of release 0.1, whose hello has 32 bytes."""
    def hello(own, other):
        return b"ZABP" + struct.pack(">III", 1, own, other) + bytes(16)

    ports = [free_port() for _ in range(3)]
    complaint = "it speaks version 1 of the peer protocol, not 2"
    with socket.create_server((HOST, ports[0])) as old:
        old.settimeout(PATIENCE)
        server = lab.server(*member_lines(ports), number=2).start()
        with old.accept()[0] as link:
            assert link.recv(8) == b"ZABP\0\0\0\2"
            link.sendall(hello(1, 2))
            server.wait_for(f"member 1 at {HOST} port {ports[0]}: {complaint}")
    with socket.create_connection((HOST, ports[1]), PATIENCE) as link:
        link.sendall(hello(3, 2))
        assert link.recv(8) == b"ZABP\0\0\0\2"
    server.wait_for(f"from {HOST}: {complaint}")


class NoisyDirection(Direction):
    """Flips a bit in one of every twenty reads, handshakes included, while `noisy` is set."""
    noisy = True

    def carry(self, data):
        data = bytearray(super().carry(data))
        if data and self.noisy and random.randrange(20) == 0:
            data[random.randrange(len(data))] ^= 1 << random.randrange(8)
        return data


def test_flipped_bits_cost_links_and_no_data(lab, dial):
    with closing(Network(lab)) as network:
        noise = NoisyDirection()
        network.directions.update({pair: noise for pair in network.directions if 0 in pair})
        victim, *others = network.ensemble.servers
        noise.noisy = False
        network.ensemble.start()
        victim.stop()
        writer = dial(Ensemble(others).leader())
        noise.noisy = True
        victim.start()
        paths = []

        def write_until_damaged():
            paths.append(f"/value{len(paths)}")
            writer.ok(*raw.create(paths[-1], "v" * 200))
            return "".join(s.output() for s in network.ensemble.servers).count("damaged") >= 5
        wait_until(write_until_damaged, "damage has been noticed several times")
        noise.noisy = False
        network.ensemble.leader()
        assert read_tree(victim) == read_tree(others[0])


@pytest.fixture
def names(tmp_path):
    return Names(tmp_path)


def named_member(lab, names, ports, number, own_host=HOST):
    hosts = [own_host if n == number else f"member{n}.invalid" for n in (1, 2, 3)]
    secret = lab.folder / "secret"
    secret.write_text("a secret of sixteen or more bytes\n")
    return lab.server(*member_lines(ports, hosts), f"peerSecretFile={secret}", number=number,
                      wrapper=names.wrapper)


@pytest.mark.parametrize("rule", ["fail", "hang"])
def test_members_call_the_last_known_addresses(lab, dial, names, rule):
    ports = [free_port() for _ in range(3)]
    ensemble = Ensemble([named_member(lab, names, ports, n) for n in (1, 2, 3)]).start()
    paused = ensemble.followers()
    leader = ensemble.leader()
    names.answer(rule)
    for server in paused:
        server.send_signal(signal.SIGSTOP)
    wait_until(lambda: leader.mode() is None, "the leader has ended its links")
    for server in paused:
        server.send_signal(signal.SIGCONT)
    assert_all_write(ensemble, dial)


def test_a_slow_resolver_still_tells_of_a_move(lab, dial, names):
    ports = [free_port() for _ in range(3)]
    ensemble = Ensemble([named_member(lab, names, ports, n) for n in (1, 2, 3)]).start()
    moved = named_member(lab, names, ports, 1, OTHER_HOST)
    ensemble.servers[0].stop()
    shutil.copytree(ensemble.servers[0].data, moved.data, dirs_exist_ok=True)
    names.answer(f"{OTHER_HOST} 500")
    assert_all_write(Ensemble([moved.start(), *ensemble.servers[1:]]), dial)


@pytest.mark.parametrize("rule", ["fail", "hang", f"{OTHER_HOST} 500"])
def test_a_session_finds_its_server_again(lab, dial, names, rule):
    server = lab.standalone()
    dial(server).ok(*raw.create("/watched", "before"))
    watcher = lab.process(*names.wrapper, BUILD / "zabctl", "--server",
                          f"server.invalid:{server.port}", "--json", "watch", "--from", 0,
                          "/watched").start()
    watcher.wait_for("before")
    dial(server).ok(raw.SET_DATA, "/watched", "still", -1)
    watcher.wait_for("still")
    names.answer(rule)
    server.stop()
    host = OTHER_HOST if OTHER_HOST in rule else HOST
    with open(server.config, "a") as config:
        config.write(f"clientPortAddress={host}\n")
    server.start()
    wait_until(lambda: run(BUILD / "zabctl", "--server", f"{host}:{server.port}", "set", "/watched",
                           "after").returncode == 0, "the server is back")
    watcher.wait_for("after")
