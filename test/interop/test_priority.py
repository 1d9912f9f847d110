"""Two servers and a tiny arbiter, as docs/zabd.md sets them up; and a server that is removed."""
import pytest
from kazoo.exceptions import SystemZookeeperError

import raw
from harness import NOT_SERVING, wait_until


def test_two_servers_and_an_arbiter(lab, connect):
    ensemble = lab.ensemble("peerTimeout=500")
    first, second, arbiter = ensemble.servers
    for server, line in zip(ensemble.servers,
                            ("leaderPriority=2", "leaderPriority=1", "treeSizeLimitInKb=256")):
        server.config.write_text(f"{server.config.read_text()}{line}\n")

    def await_leader(server):
        wait_until(lambda: server.mode() == "leader", f"{server.log} leads")

    ensemble.start()
    await_leader(first)

    # Only the arbiter is left with this write, so it must lead until the second server has it.
    second.kill()
    connect(first).create("/kept", b"by the arbiter")
    first.kill()
    second.start()
    arbiter.wait_for("handing over to member 2")
    await_leader(second)
    client = connect(second)
    assert client.get("/kept")[0] == b"by the arbiter"

    first.start()
    await_leader(first)

    # The arbiter's limit is the ensemble's, even while it is away.
    arbiter.kill()
    client.create("/small", b"x" * 100_000)
    with pytest.raises(SystemZookeeperError):
        client.create("/large", b"x" * 300_000)


def test_a_removed_server_says_so_and_its_clients_move(lab, connect):
    ensemble = lab.ensemble("reconfigEnabled=true",
                            f"DigestAuthenticationProvider.superDigest={raw.SUPER_DIGEST}").start()
    leaver, stayer = ensemble.followers()
    client = connect(leaver, timeout=6, auth_data=[("digest", raw.SUPER)])
    client.create("/held", ephemeral=True)
    session = client.client_id
    client.set_hosts(f"{leaver.address},{stayer.address}")
    client.reconfig(None, str(ensemble.servers.index(leaver) + 1), None)
    leaver.wait_for("is removed: a change of members")
    assert leaver.word("srvr").startswith(NOT_SERVING)
    wait_until(lambda: f"sid=0x{session[0]:x}" in stayer.word("cons"), "the client has moved")
    wait_until(lambda: client.connected, "the client knows it")
    assert client.exists("/held").ephemeralOwner == session[0]
