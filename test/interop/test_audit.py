"""The audit trail in zabd's log."""
import re

import pytest

import raw
from harness import HOST, wait_until
from raw import AUTH, SUPER, SUPER_DIGEST, create, multi
from test_zabctl import FORBIDDEN, Ctl

ADMIN = [f"DigestAuthenticationProvider.superDigest={SUPER_DIGEST}", "reconfigEnabled=true"]


def records(*servers):
    lines = re.findall(r"^\S+ (?:warning: )?audit: (operation=.*)$",
                       "".join(server.output() for server in servers), re.M)
    found = [re.findall(r'(\w+)=("[^"]*"|\S+)', line) for line in lines]
    assert all(len(fields) == len(dict(fields)) for fields in found)
    return [dict(fields) for fields in found]


def summary(server, *names):
    return [tuple(record.get(name) for name in names) for record in records(server)]


def test_failures_and_commands_are_always_logged(lab, dial):
    ensemble = lab.ensemble(*ADMIN, observers=1).start()
    server = ensemble.servers[0]
    for n in range(3):
        Ctl(server, f"super:hidden{n}").fails(FORBIDDEN, "backup", lab.folder / "refused")
    boss = Ctl(server, SUPER)
    boss("create", "/quiet")
    boss("backup", lab.folder / "backup")
    boss("members", "remove", 4)
    boss("hand-over", 1)
    dial(server, session=dial(server).session._replace(password=bytes(16)))
    assert summary(server, "operation", "result", "user") == [
        ("auth", "failure", "digest:super"), ("backup", "failure", "digest:super")] * 3 + [
        *((name, "success", "digest:super,super") for name in ("backup", "reconfig", "handOver")),
        ("resumeSession", "failure", "-")]
    for command in ("a backup", "a change of members", "a hand-over to member 1"):
        assert f"{command} has ended: success" in server.output()
    assert {record["ip"] for record in records(server)} == {HOST}
    assert "-4" in records(server)[-3]["argument"] and "hidden" not in server.output()


def test_a_flood_hides_no_command(lab, dial):
    server = lab.standalone(*ADMIN)
    for _ in range(50):
        link = dial(server)
        link.call(AUTH, 0, "nonsense", "x")
        link.close()
    Ctl(server, SUPER)("backup", lab.folder / "backup")
    server.stop()
    logged = summary(server, "operation")
    left_out = re.findall(r"left out (\d+) more lines on failed authentications", server.output())
    assert left_out and logged.count(("auth",)) + sum(map(int, left_out)) == 50
    assert logged[-1] == ("backup",)


def test_each_write_is_logged_once_where_it_was_taken(lab, dial):
    ensemble = lab.ensemble("audit.enable=true").start()
    taker, other = ensemble.followers()
    link = dial(taker)
    link.ok(AUTH, 0, "digest", "ann:hidden")
    link.ok(*create("/a", "hidden"))
    link.ok(*multi(create("/e", "hidden", flags=1), (raw.SET_DATA, "/a", "hidden", -1)))
    link.call(raw.DELETE, "/none", -1)
    link.ok(raw.CLOSE_SESSION)
    expected = [("auth", "success", None), ("create", "success", "/a"), ("multi", "success", None),
                ("create", "success", "/e"), ("setData", "success", "/a"),
                ("delete", "failure", "/none"), ("closeSession", "success", None),
                ("delete", "success", "/e")]
    assert summary(taker, "operation", "result", "znode") == expected
    assert set(summary(taker, "user", "ip", "session")) == {
        ("digest:ann", HOST, hex(link.session.id))}

    taker.stop()
    taker.start()
    dial(other, timeout_ms=1000).ok(*create("/gone", flags=1))
    leader = ensemble.leader()
    wait_until(lambda: len(records(leader)) == 2, "the session expires")
    dial(taker).ok(raw.SYNC, "/")
    assert summary(leader, "operation", "znode") == [("expireSession", None), ("delete", "/gone")]
    assert len(records(*ensemble.servers)) == len(expected) + 3
    assert "hidden" not in taker.output()


def test_a_clients_text_forges_nothing(lab, dial):
    server = lab.standalone("audit.enable=true")
    forged = 'x,super result=failure "\\\n\x1b[2J\u2028audit operation=backup'
    link = dial(server)
    link.ok(AUTH, 0, "digest", f"{forged}:pw")
    link.ok(AUTH, 0, "digest", "hidden")
    link.call(*create(f"/{forged}"))
    link.call(AUTH, 0, forged, "hidden")
    assert summary(server, "operation", "result") == [
        ("auth", "success"), ("auth", "success"), ("create", "failure"), ("auth", "failure")]
    record = records(server)[2]
    assert len(record["user"].split(",")) == 2
    assert record["znode"].encode().decode("unicode_escape").encode("latin-1").decode() == (
        f"/{forged}")
    assert server.output().isascii() and "hidden" not in server.output()


@pytest.mark.parametrize("trust", ["none", "clients"])
def test_an_observer_names_the_client_whom_the_leader_does_not_believe(lab, dial, trust):
    ensemble = lab.ensemble(*ADMIN, "audit.enable=true", f"observerTrust={trust}", observers=1)
    observer = ensemble.start().servers[3]
    link = dial(observer)
    link.ok(AUTH, 0, "digest", SUPER)
    link.ok(*create("/open"))
    assert summary(observer, "operation", "user", "ip")[-1] == (
        "create", "digest:super,super", HOST)
