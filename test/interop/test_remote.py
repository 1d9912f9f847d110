"""Remote sessions and the recipes, on an ensemble of zabd and on one of ZooKeeper."""
import os
import re
import signal
import time

import pytest

from harness import BUILD, ROOT, Lab, wait_until
from reference import as_zookeeper, serves

CLIENT = BUILD / "test/interop/remote_client"
PROGRAMS = ["tree/session/contract_test",
            *sorted(f"tree/recipes/{source.stem}"
                    for source in (ROOT / "test/unit/tree/recipes").glob("threaded_*_test.c"))]


@pytest.fixture(scope="module", params=["zabd", "zookeeper"])
def servers(request, tmp_path_factory):
    made = Lab(tmp_path_factory.mktemp(request.param))
    try:
        ensemble = made.ensemble("maxClientCnxns=0")
        for server in ensemble.servers:
            (as_zookeeper(server) if request.param == "zookeeper" else server).start()
        wait_until(lambda: all(map(serves, ensemble.servers)), "all serve")
        ensemble.kind = request.param
        yield ensemble
    finally:
        made.close()


def test_the_session_contract_and_the_recipes(servers, lab):
    """All at once, since they mostly wait."""
    programs = {name: lab.process("env", f"ZAB_TEST_SERVERS={servers.address}",
                                  f"ZAB_TEST_{servers.kind.upper()}=1",
                                  BUILD / "test/unit" / name).start() for name in PROGRAMS}
    assert [name for name, program in programs.items() if program.wait() != 0] == []


def test_a_paused_session_expires_only_after_it_was_held(servers, lab, connect):
    zk = connect(servers)
    zk.create("/paused")
    client = lab.process(CLIENT, "hold", f"{servers.address}/paused").start()
    client.wait_for("holding")
    wait_until(lambda: client.output().count("held until") >= 4, "the session is renewed")
    gone = []
    zk.sync("/")
    assert zk.exists("/paused/held", lambda _: gone.append(time.clock_gettime(time.CLOCK_BOOTTIME)))
    client.send_signal(signal.SIGSTOP)
    wait_until(lambda: gone, "the session expires")
    client.send_signal(signal.SIGCONT)
    wait_until(lambda: "held until" in client.output().partition("expired")[2], "a new one starts")
    assert client.wait() == 0
    before, after = (re.findall(r"session (\d+) held until (\d+)", part)
                     for part in client.output().split("expired"))
    assert max(int(until) for _, until in before) / 1e6 < gone[0]
    assert before[0][0] != after[0][0]


def test_a_zookeeper_client_waits_for_a_paused_consistent_cache(servers, lab, connect):
    zk = connect(servers)
    zk.create("/cached")
    client = lab.process(CLIENT, "cache", f"{servers.address}/cached").start()
    if servers.kind == "zookeeper":
        client.wait_for("ZAB_EUNSUPPORTED")
        assert client.wait() == 0 and "version" not in client.output()
        return
    client.wait_for("version 0")
    completed = [0.0]
    for version in range(1, 21):
        if version == 10:
            client.send_signal(signal.SIGSTOP)
            os.waitpid(client.child.pid, os.WUNTRACED)
        zk.set("/cached", b"")
        completed.append(time.clock_gettime(time.CLOCK_BOOTTIME))
    client.send_signal(signal.SIGCONT)
    client.wait_for("version 20")
    assert client.wait() == 0
    for version, at_us in re.findall(r"version (\d+) at (\d+)", client.output()):
        assert int(version) == 20 or int(at_us) / 1e6 < completed[int(version) + 1]


def test_sessions_outlive_the_leader(servers, lab, connect):
    """This and the next come last, since they harm the ensemble."""
    zk = connect(servers.followers()[0])
    zk.create("/kill/once", makepath=True)
    zk.create("/kill/always")
    client = lab.process(CLIENT, "write", f"{servers.address}/kill").start()
    client.wait_for("writing")
    servers.leader().kill()
    wait_until(lambda: all(serves(server) for server in servers.servers if server.running()),
               "the others serve")
    servers.leader()
    assert client.wait() == 0, client.output()


def test_a_follower_alone_renews_nothing(servers, lab):
    """ZooKeeper's goes on answering pings for syncLimit, which is longer than this session."""
    follower = servers.followers()[0]
    client = lab.process(CLIENT, "hold", follower.address).start()
    client.wait_for("holding")
    for server in servers.servers:
        if server is not follower and server.running():
            server.send_signal(signal.SIGSTOP)
            os.waitpid(server.child.pid, os.WUNTRACED)
    alone_since = time.clock_gettime(time.CLOCK_BOOTTIME)
    client.wait_for("in doubt")
    held = re.findall(r"held until (\d+)", client.output())
    # zabd goes on answering for as long as its last lease, of 1.01 time-outs, covers the answer.
    share = 1.01 if servers.kind == "zabd" else 2 / 3
    assert max(map(int, held)) / 1e6 <= alone_since + 3 * share
