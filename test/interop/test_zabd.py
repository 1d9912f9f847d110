"""How zabd starts, logs, stops and fails."""
import re
import resource
import signal
import socket

import pytest

import raw
import reference
from harness import BUILD, HOST, VALGRIND, Ensemble, free_port, run, wait_until

ZABD = BUILD / "zabd"


def test_arguments():
    assert re.fullmatch(r"zabd \d+\.\d+\.\d+\n", run(ZABD, "--version").stdout)
    assert run(ZABD, "--help").stdout.startswith("Usage: zabd [--id N|hostname] [zoo.cfg]")
    assert run(ZABD, "--nonsense").returncode == run(ZABD, "a", "b").returncode == 2
    assert run(ZABD, "--check").returncode == 2


def test_with_no_argument_it_runs_alone_and_names_its_folder(lab):
    server = lab.process(ZABD).start()
    wait_until(lambda: not server.running() or "listens" in server.output(), "it starts")
    if "127.0.0.1 port 2181: Address already in use" in server.output():
        pytest.skip("another program has port 2181")
    folder = lab.folder.resolve() / "zabd-data"
    assert f"listens on 127.0.0.1 port 2181; data is in {folder}\n" in server.output()
    server.wait_for("member 1 is leading")
    assert server.stop() == 0
    assert any(folder.iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_clean_stop_keeps_data_and_sessions(lab, dial, number):
    server = lab.standalone()
    link = dial(server)
    link.ok(*raw.create("/mine", flags=1))
    assert server.stop(number) == 0
    assert server.output().endswith(" stopped\n")
    assert link.frame() is None
    Ensemble([server]).start()
    dial(server, session=link.session).ok(raw.EXISTS, "/mine", False)


def test_each_change_of_role_is_one_line(lab):
    ensemble = lab.ensemble().start()
    ensemble.leader().kill()
    wait_until(lambda: any("leader" == server.mode() for server in ensemble.servers), "one leads")
    log = ensemble.leader().output()
    assert re.fullmatch(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z .+\n)+", log)
    roles = re.findall(r"Z member \d is (\w+)", log)
    assert roles[-2:] == ["looking", "leading"] and "following" in roles
    assert all(a != b for a, b in zip(roles, roles[1:]))
    assert re.search(r"member (\d) is leading: leader \1, epoch \d+, zxid 0x", log)


def assert_fails(server, cause):
    assert server.wait() == 1
    assert re.search(f"error: .*{cause}", server.output())


def test_a_bad_configuration(lab):
    assert_fails(lab.server("maxCnxns=many").start(), r"zoo\.cfg:9: maxCnxns=many: not a whole")
    assert_fails(lab.process(ZABD, "absent\n.cfg").start(), r"absent\?\.cfg: No such file")


def test_check_names_every_fault_and_its_lines_cure_them(lab):
    config = lab.folder / "zoo.cfg"
    (lab.folder / "myid").write_text("2")
    (lab.folder / "secret").touch(0o600)
    (lab.folder / "secret").write_text("sixteen or more bytes\n")
    text = f"dataDir={lab.folder}\nserver.1=a.example:1:2;2181\nserver.2=b.example:1:2;2181\n"
    config.write_text(text)
    result = run(ZABD, "--check", config)
    lines = re.findall(r"^error: .* add the line (\S+)", result.stdout, re.M)
    assert (result.returncode, len(lines)) == (1, 2)
    config.write_text(text + "\n".join(lines).replace("/etc/zabd", str(lab.folder)))
    result = run(ZABD, "--check", config)
    assert (result.returncode, result.stdout) == (
        0, "ok: member 2 would listen on 0.0.0.0 port 2181\n")


def test_check_makes_no_folder_and_needs_no_port(lab):
    server = lab.server(f"dataDir={lab.folder}/new/data")
    with socket.create_server((HOST, server.port)):
        assert run(ZABD, "--check", server.config).returncode == 0
    assert not (lab.folder / "new").exists()


def test_debians_own_file(lab):
    server = lab.server()
    with open("/etc/zookeeper/conf/zoo.cfg") as theirs, open("/etc/zookeeper/conf/myid") as myid:
        server.config.write_text(f"{theirs.read()}\ndataDir={server.data}\n"
                                 f"clientPort={server.port}\n")
        (server.data / "myid").write_text(myid.read())
    Ensemble([server]).start()
    assert server.word("ruok") == "ruok is not executed because it is not in the whitelist.\n"


def test_a_file_in_the_style_of_containers(lab):
    server = lab.server()
    server.config.write_text("\n".join([
        f"dataDir={server.data}", "dataLogDir=/datalog", "autopurge.purgeInterval=0",
        "standaloneEnabled=true", "admin.enableServer=true",
        f"server.1=localhost:2888:3888;{server.port}",
        "4lw.commands.whitelist=conf, cons, crst, dirs, dump, envi, gtmk, hash, isro, kill, mntr,"
        "ruok, srst, srvr, stat, stmk, wchc, wchp, wchs"]))
    Ensemble([server]).start()
    assert server.word("ruok") == "imok"
    assert re.findall(r"ignoring (\w+), which", server.output()) == ["kill"]


def test_the_membership_reads_as_in_zookeeper(lab, connect):
    ensemble = lab.ensemble("peerType=participant")
    last = ensemble.servers[-1]
    for server in ensemble.servers:
        server.config.write_text(re.sub(r"(server\.3=.*)", rf"\1;{HOST}:{last.port}",
                                        server.config.read_text()))

    def observe():
        client = connect(last)
        seen = client.get("/zookeeper/config")[0], last.word("conf").partition("initLimit")[2]
        client.stop()
        for server in ensemble.servers:
            server.kill()
        return seen

    ensemble.start()
    ours = observe()
    assert f":participant;{HOST}:{last.port}\nversion=100000000".encode() in ours[0]
    for server in ensemble.servers[1:]:
        reference.as_zookeeper(server).start()
    wait_until(lambda: reference.serves(last), "ZooKeeper serves")
    config, settings = observe()  # whose version is 0 while it has no reconfig
    assert (config.replace(b"version=0", b"version=100000000"),
            settings.replace("version=0", "version=100000000")) == ours


def test_a_busy_port(lab):
    server = lab.server()
    with socket.create_server((HOST, server.port)):
        assert_fails(server.start(), f"port {server.port}: Address already in use")
    port = free_port()
    with socket.create_server((HOST, port)):
        member = lab.server(f"server.1={HOST}:{port}", f"server.2={HOST}:{free_port()}")
        assert_fails(member.start(), f"port {port}: Address already in use")


def test_a_locked_folder(lab):
    first = lab.standalone()
    assert_fails(lab.server(f"dataDir={first.data}").start(), re.escape(str(first.data)))
    assert first.mode() == "standalone"


def test_a_halted_replica(lab, dial):
    server = lab.standalone()
    link = dial(server)
    link.ok(*raw.create("/a", "kept"))
    resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, (65536, 65536))
    assert link.call(raw.SET_DATA, "/a", "x" * 500000, -1) is None
    assert_fails(server, "member 1 is halted: .*File too large")
    Ensemble([server]).start()
    assert dial(server).ok(raw.GET_DATA, "/a", False).body.startswith(raw.pack("kept"))


def test_members_use_the_secret(lab):
    (lab.folder / "secret").write_text("sixteen or more bytes\n")
    (lab.folder / "next").write_text("the secret that comes next\n")
    ensemble = lab.ensemble(f"peerSecretFile={lab.folder}/secret", "foundWithMajority=true")
    outsider = ensemble.servers.pop()
    with open(outsider.config, "a") as config:
        config.write(f"peerSecretFile={lab.folder}/next\n")
    outsider.start()
    ensemble.start()
    wait_until(lambda: re.search("warning: .*different secret", "".join(
        server.output() for server in (outsider, *ensemble.servers))), "the mismatch is logged")
    assert outsider.mode() is None

    outsider.stop()
    with open(outsider.config, "a") as config:
        config.write(f"peerSecretFile={lab.folder}/secret\notherPeerSecretFile={lab.folder}/next\n")
    outsider.start()
    wait_until(lambda: outsider.mode() == "follower", "it joins")


def test_valgrind_finds_no_leak(lab, connect, dial):
    server = lab.standalone("snapSizeLimitInKb=16", wrapper=VALGRIND)
    client = connect(server)
    client.add_auth("digest", "user:password")
    client.ChildrenWatch("/", lambda children: None)
    for n in range(20):
        multi = client.transaction()
        multi.create(f"/n{n}", bytes(10000), ephemeral=n % 2 == 0)
        multi.set_data("/n0", b"changed")
        multi.commit()
    client.stop()

    link = dial(server)
    link.ok(raw.ADD_WATCH, "/", 1)
    link.ok(raw.SET_WATCHES, bytes(8), ["/n1"], ["/absent"], ["/"])
    dial(server).close()
    dial(server, handshake=False).send(raw.greeting()[:10])
    link.send(raw.request(1, raw.SET_DATA, "/n1", "open at the stop", -1) * 500)
    assert server.stop() == 0
    assert "All heap blocks were freed" in server.output()


def test_the_id_comes_from_a_flag(lab):
    server = lab.ensemble().servers[1]

    def check(number):
        done = run(BUILD / "zabd", "--id", number, "--check", server.config)
        return done.returncode, done.stdout + done.stderr
    assert check(2)[0] == 0
    assert check(3)[0] == 1 and "it does not hold 3" in check(3)[1]
    (server.data / "myid").unlink()
    assert "ok: member 3 " in check(3)[1]
    assert check(4)[0] == 1 and "no server.4 line" in check(4)[1]
    assert [check(word)[0] for word in ("", "-1", "two", 1 << 32)] == [2] * 4
