"""Server lines as people write and edit them: who the members are, and where they listen."""
import re
import signal
import socket
import time

import pytest

import raw
from harness import BUILD, HOST, PATIENCE, Ensemble, free_port, run, wait_until
from names import Names

RECONFIG = "reconfigEnabled=true"


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        return True
    except OSError:
        return False


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="no IPv6 on loopback")


class Hosts:
    """Servers by number, each of which is given its own server lines at each start."""

    def __init__(self, lab, *lines, wrapper=()):
        self.lab, self.wrapper, self.servers = lab, wrapper, {}
        for name, text in ("secret", "a secret of sixteen or more bytes"), ("super", raw.SUPER):
            (lab.folder / name).touch(0o600)
            (lab.folder / name).write_text(text)
        self.settings = [f"peerSecretFile={lab.folder}/secret", *lines,
                         f"DigestAuthenticationProvider.superDigest={raw.SUPER_DIGEST}"]

    def __getitem__(self, number):
        if number not in self.servers:
            self.servers[number] = self.lab.server(number=number, wrapper=self.wrapper)
            self.move(number)
        return self.servers[number]

    def move(self, number):
        server = self.servers[number]
        server.port, server.peer_port = free_port(), free_port()
        server.address = f"{HOST}:{server.port}"

    def line(self, number, role="participant", host=HOST):
        server = self[number]
        return f"server.{number}={host}:{server.peer_port}:3888:{role};{host}:{server.port}"

    def lines(self, numbers):
        return [self.line(number) for number in numbers]

    def start(self, number, lines):
        server = self[number]
        if server.running():
            assert server.stop() == 0
        server.config.write_text("\n".join([
            f"dataDir={server.data}", f"clientPort={server.port}", "4lw.commands.whitelist=*",
            *self.settings, *lines, ""]))
        server.start()
        wait_until(lambda: server.word("ruok") or not server.running(), "it listens")
        assert server.running()

    def start_all(self, numbers):
        for number in numbers:
            self.start(number, self.lines(numbers))
        self.expect(numbers)

    def shown(self, number):
        return re.findall(r"^server\..*", self[number].word("conf"), re.M)

    def expect(self, numbers, lines=None):
        lines = lines or self.lines(numbers)
        wait_until(lambda: all(self.shown(number) == lines for number in numbers),
                   f"all serve and show {lines}")

    def ctl(self, number, *words):
        done = run(BUILD / "zabctl", "--server", self[number].address, "--auth-file",
                   self.lab.folder / "super", *words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def follower(self, numbers):
        leader = Ensemble([self[number] for number in numbers]).leader()
        return next(number for number in numbers if self[number] is not leader)


def test_the_members_follow_the_lines_from_one_to_five_and_back(lab):
    """They are numbered as pods are, and the new ones start first."""
    hosts = Hosts(lab)
    hosts.start(0, hosts.lines([0]))
    wait_until(lambda: hosts[0].mode() == "standalone", "it serves")
    written = []
    for size in (3, 5, 3, 1):
        written.append(f"before{size}.{len(written)}")
        hosts.ctl(0, "create", f"/{written[-1]}")
        for number in reversed(range(size)):
            hosts.start(number, ["standaloneEnabled=false", *hosts.lines(range(size))])
        hosts.expect(range(size))
        for number in range(size, len(hosts.servers)):
            hosts[number].kill()
        assert set(hosts.ctl(size - 1, "ls", "/").split()) == {*written, "zookeeper"}
    assert hosts[0].mode() == "leader" and "member 0 is leading: leader 0" in hosts[0].output()
    assert "serverId=0\n" in hosts[0].word("conf")
    assert not re.search(r"\b4294\d{6}\b", "".join(hosts[n].output() for n in range(5)))


def test_an_old_file_of_a_standalone_server_removes_nobody(lab):
    hosts = Hosts(lab)
    hosts.start(1, hosts.lines([1]))
    hosts.ctl(1, "create", "/first")
    hosts.start_all((1, 2, 3))
    hosts.start(1, hosts.lines([1]))
    hosts[1].wait_for("add the line standaloneEnabled=false")
    hosts.ctl(1, "create", "/second")
    time.sleep(0.5)
    hosts.expect((1, 2, 3))
    hosts[2].kill()
    assert hosts.ctl(1, "ls", "/").split() == ["first", "second", "zookeeper"]
    hosts.start(1, ["standaloneEnabled=false", *hosts.lines([1])])
    hosts.expect([1])


def test_after_five_to_three_one_may_stop(lab):
    hosts = Hosts(lab)
    hosts.start_all(range(1, 6))
    for number in (4, 5):
        hosts[number].kill()
    hosts.start_all((1, 2, 3))
    hosts[1].kill()
    hosts.ctl(2, "create", "/served")


def test_with_reconfig_on_the_lines_change_no_members(lab):
    hosts = Hosts(lab, RECONFIG)
    hosts.start_all((1, 2, 3))
    for number in (1, 2):
        hosts.start(number, hosts.lines((1, 2)))
    hosts.ctl(1, "create", "/served")
    time.sleep(0.5)
    hosts.expect((1, 2, 3))


def test_zabd_reads_all_that_zabctl_prints(lab):
    hosts = Hosts(lab, RECONFIG)
    numbers = (0, 1, 2)
    lines = [f"server.{n}={HOST}:{hosts[n].peer_port};{hosts[n].port}" for n in numbers]
    for number in numbers:
        hosts.start(number, [f"clientPortAddress={HOST}", *lines])
    printed = hosts.ctl(0, "members")
    assert ":0:participant;0.0.0.0:" in printed and "\nversion=" in printed
    (lab.folder / "members").write_text(printed)
    for number in numbers:
        hosts.start(number,
                    [f"clientPortAddress={HOST}", f"dynamicConfigFile={lab.folder}/members"])
    assert hosts.ctl(0, "members") == printed
    hosts.ctl(1, "hand-over", 0)
    assert re.search(r"^0 .* leader", hosts.ctl(1, "status"), re.M)
    hosts.ctl(1, "members", "remove", 0)
    again = hosts.ctl(1, "members", "add", printed.split()[0])
    assert sorted(again.split()[:3]) == printed.split()[:3]


def test_a_member_that_began_alone_leaves_no_empty_address_behind(lab):
    hosts = Hosts(lab, RECONFIG)
    hosts.start(1, [])
    hosts.ctl(1, "create", "/first")
    hosts.start(1, ["standaloneEnabled=false", hosts.line(1)])
    for number in (2, 3, 4):
        hosts.start(number, ["joinEnsemble=true", *hosts.lines(range(1, number + 1))])
        hosts.ctl(1, "members", "add", hosts.line(number))
    hosts.ctl(2, "members", "remove", 1)
    hosts[1].kill()
    hosts[4].kill()
    for file in hosts[4].data.glob("zab-*"):
        file.unlink()
    hosts.start(4, hosts.lines((2, 3, 4)))
    hosts.expect((2, 3, 4))
    hosts.start(5, ["joinEnsemble=true", *hosts.lines((2, 3, 5))])
    hosts.ctl(2, "members", "change", f"+{hosts.line(5)}", "-4")
    assert "first" in hosts.ctl(5, "ls", "/")


@pytest.mark.parametrize("settings", [[], [RECONFIG]], ids=["lines", "reconfig"])
def test_every_address_may_change_while_all_are_stopped(lab, dial, settings):
    hosts = Hosts(lab, *settings)
    hosts.start_all((1, 2))
    if settings:
        # Only the command gives the client address, so the joiner's list never has all its line.
        hosts.start(3, ["joinEnsemble=true", *hosts.lines((1, 2)), hosts.line(3).split(";")[0]])
        hosts.ctl(1, "members", "add", hosts.line(3))
        hosts.expect((1, 2, 3))
        hosts.ctl(3, "create", "/joined")
    else:
        hosts.start_all((1, 2, 3))
    for number in (1, 2, 3):
        hosts[number].stop()
        hosts.move(number)
    hosts.start_all((1, 2, 3))
    config = dial(hosts[1]).get(raw.GET_DATA, "/zookeeper/config", False)[0]
    assert config.decode().split()[:-1] == hosts.lines((1, 2, 3))


def test_a_moved_founder_is_found_and_no_old_list_brings_its_address_back(lab):
    """Member 1 is the one that the others dial."""
    hosts = Hosts(lab, RECONFIG)
    hosts.start_all((1, 2, 3))
    hosts[1].stop()
    hosts.move(1)
    hosts.start(1, hosts.lines((1, 2, 3)))
    hosts.expect((1, 2, 3))
    lines = [*hosts.lines((1, 2, 3)), hosts.line(4, "observer")]
    hosts.start(4, ["joinEnsemble=true", *lines])
    hosts.ctl(2, "members", "add", lines[-1])
    hosts.expect((1, 2, 3, 4), lines)


def test_members_with_old_addresses_for_each_other_say_so(lab):
    hosts = Hosts(lab, "peerTimeout=400")
    hosts.start_all((1, 2, 3))
    old = hosts.lines((1, 2, 3))
    old_ports = {number: hosts[number].peer_port for number in (1, 2)}
    for own in (1, 2):
        hosts[own].peer_port = free_port()
        hosts.start(own, [hosts.line(n) if n == own else old[n - 1] for n in (1, 2, 3)])
    for own, other in (1, 2), (2, 1):
        hosts[own].wait_for(f"list has member {other} at {HOST}:{old_ports[other]}, but the log at "
                            f"{HOST}:{hosts[other].peer_port}, and there is no link to it")


def test_members_that_a_change_has_moved_need_only_their_own_new_lines(lab):
    hosts = Hosts(lab, RECONFIG)
    hosts.start_all((1, 2, 3))
    old = hosts.lines((1, 2, 3))
    hosts[1].peer_port = free_port()
    hosts.ctl(2, "members", "change", f"+{hosts.line(1)}")
    hosts.start(1, [hosts.line(1), *old[1:]])
    hosts.expect((1, 2, 3))
    for number in (2, 3):
        hosts.start(number, old)
    hosts.expect((1, 2, 3))


def test_each_members_own_line_may_say_any_address(lab):
    hosts = Hosts(lab, RECONFIG)
    numbers = (1, 2, 3)
    for own in numbers:
        hosts.start(own, [hosts.line(n, host="0.0.0.0" if n == own else HOST) for n in numbers])
    hosts.expect(numbers)
    assert hosts.ctl(1, "status").count(f" {HOST}:") == 3
    hosts.ctl(hosts.follower(numbers), "members", "change", f"+{hosts.line(1, 'observer')}")
    hosts.expect(numbers, [hosts.line(1, "observer"), *hosts.lines((2, 3))])


@needs_ipv6
@pytest.mark.parametrize("own", ["0.0.0.0", "quorumListenOnAllIPs"])
def test_any_address_includes_those_of_ipv6(lab, own):
    names = Names(lab.folder)
    names.answer("::1")
    hosts = Hosts(lab, "clientPortAddress=0.0.0.0", wrapper=names.wrapper)
    for number in (1, 2):
        lines = [hosts.line(n, host=f"member{n}.invalid") for n in (1, 2)]
        if own == "0.0.0.0":
            lines[number - 1] = hosts.line(number, host=own)
        hosts.start(number, [*lines, f"quorumListenOnAllIPs={own != '0.0.0.0'}"])
    hosts.expect((1, 2), [hosts.line(n, host=f"member{n}.invalid") for n in (1, 2)])
    socket.create_connection(("::1", hosts[1].port), PATIENCE).close()


@needs_ipv6
def test_a_name_stands_for_all_its_addresses_on_this_machine(lab):
    names = Names(lab.folder)
    names.answer(f"::1,192.0.2.1,{HOST},::1")
    peer_port, metrics_port = free_port(), free_port()
    server = lab.standalone("clientPortAddress=localhost", "standaloneEnabled=false",
                            f"server.1=localhost:{peer_port}", "metricsProvider.httpHost=localhost",
                            f"metricsProvider.httpPort={metrics_port}", wrapper=names.wrapper)
    assert server.mode() == "leader" and "zk_server_state\tleader" in server.word("mntr")
    for port in (server.port, peer_port, metrics_port):
        for host in (HOST, "::1"):
            socket.create_connection((host, port), PATIENCE).close()
    assert run(BUILD / "zabctl", "--server", f"[::1]:{server.port}", "ls", "/").returncode == 0


@pytest.mark.parametrize("answer, cause", [("fail", "Temporary failure"),
                                           ("192.0.2.1", "only addresses of other machines")])
def test_a_member_waits_for_its_own_name(lab, answer, cause):
    names = Names(lab.folder)
    names.answer(answer)
    server = lab.server(*Hosts(lab).settings, "standaloneEnabled=false",
                        f"server.1=own.invalid:{free_port()}", wrapper=names.wrapper)
    server.start().wait_for("waiting for the name own.invalid, to listen on it: ")
    assert cause in server.output() and server.stop() == 0
    server.start()
    wait_until(lambda: server.output().count("waiting for the name") == 2, "it waits again")
    names.answer(HOST)
    wait_until(server.mode, "it serves")


def test_a_hangup_is_logged_and_ignored(lab):
    server = lab.standalone()
    server.send_signal(signal.SIGHUP)
    server.wait_for("ignoring SIGHUP")
    assert server.mode() == "standalone" and server.stop() == 0


def test_a_long_answer_is_whole_for_a_client_that_has_shut_its_side(lab, dial):
    server = lab.standalone()
    link = dial(server)
    for _ in range(20):
        link.ok(*raw.multi(*[raw.create("/" + "e" * 1000, flags=3)] * 500))
    with socket.create_connection((HOST, server.port), PATIENCE) as asker:
        asker.sendall(b"dump\n")
        asker.shutdown(socket.SHUT_WR)
        time.sleep(0.2)
        answer = b"".join(iter(lambda: asker.recv(65536), b""))
    assert answer.count(b"/eeee") == 10000
    wait_until(lambda: server.figure("Connections") == "2", "it has closed the connection")
