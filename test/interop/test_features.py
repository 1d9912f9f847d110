"""What takes an ensemble, a setting or time: lapsing znodes, quotas, observers, read-only mode."""
import re
import time

import pytest
from kazoo.exceptions import NewConfigNoQuorumError

import raw
from harness import HOST, NOT_SERVING, PATIENCE, free_port, wait_until
from raw import CHILDREN, DELETED, pack

NO_QUORUM, NO_NODE, NO_AUTH, NOT_READ_ONLY, OVER_QUOTA = -13, -101, -102, -119, -125
READ_ONLY = b"\1"


def container(path):
    return raw.CREATE_CONTAINER, path, "", raw.OPEN, 4


def lapsing(path, ttl_ms):
    return raw.CREATE_TTL, path, "", raw.OPEN, 5, raw.long(ttl_ms)


def wait_until_gone(link, path):
    wait_until(lambda: link.call(raw.EXISTS, path, False).error == NO_NODE, f"{path} is gone")


def test_containers_and_ttl_znodes_go_under_a_new_leader(lab, dial):
    ensemble = lab.ensemble("znode.container.checkIntervalMs=100").start()
    link = dial(ensemble.followers()[0])
    link.ok(*raw.multi(container("/unused"), lapsing("/young", 10**7), container("/outer"),
                       container("/outer/inner"), lapsing("/outer/inner/ttl", 1),
                       raw.create("/outer/inner/ttl/child"), container("/busy"),
                       raw.create("/busy/child"), lapsing("/first", 1)))
    wait_until_gone(link, "/first")
    link.ok(raw.ADD_WATCH, "/outer", 1)
    link.ok(raw.GET_CHILDREN, "/", True)
    ensemble.leader().kill()
    link.ok(raw.EXISTS, "/outer/inner/ttl", False)
    link.ok(raw.DELETE, "/outer/inner/ttl/child", -1)
    wait_until_gone(link, "/outer")
    assert link.events == [(DELETED, "/outer/inner/ttl/child"), (DELETED, "/outer/inner/ttl"),
                           (DELETED, "/outer/inner"), (DELETED, "/outer"), (CHILDREN, "/")]
    assert link.get(raw.GET_CHILDREN, "/", False) == [[b"busy", b"unused", b"young", b"zookeeper"]]


def test_a_ttl_runs_from_the_last_change(trio, top, dial):
    link = dial(trio.followers()[0])
    link.ok(*raw.multi(lapsing(f"{top}/a", 1500), raw.create(f"{top}/a/keeps")))
    time.sleep(1.2)
    [[(_, _, [stat]), _]] = link.get(*raw.multi((raw.SET_DATA, f"{top}/a", "", -1),
                                                (raw.DELETE, f"{top}/a/keeps", -1)))
    wait_until_gone(link, f"{top}/a")
    assert time.time() * 1000 > stat.mtime + 1500


def test_ttl_znodes_can_be_turned_off(lab, dial):
    link = dial(lab.standalone("extendedTypesEnabled=false"))
    assert link.call(*lapsing("/a", 1000)).error == -6
    link.ok(*container("/a"))


@pytest.mark.parametrize("enforced", [True, False])
def test_a_hard_quota(lab, dial, enforced):
    server = lab.standalone(f"enforceQuota={str(enforced).lower()}")
    link, quota = dial(server), "/zookeeper/quota/p"
    link.ok(*raw.multi(
        raw.create("/p", "12"), raw.create(quota), raw.create(f"{quota}/zookeeper_stats"),
        raw.create(f"{quota}/zookeeper_limits",
                   "count=-1,bytes=-1=;byteHardLimit=10;countHardLimit=2")))
    link.ok(*raw.create("/p/a", "12345678"))
    refusal = OVER_QUOTA if enforced else 0
    assert link.call(*raw.create("/p/b")).error == refusal
    assert link.call(raw.SET_DATA, "/p", "123", -1).error == refusal
    assert link.get(raw.GET_DATA, f"{quota}/zookeeper_stats", False)[0] == (
        b"count=2,bytes=10" if enforced else b"count=3,bytes=11")
    server.wait_for("quota")


def test_a_pipeline_or_a_multi_cannot_slip_past_a_quota(lab, dial):
    link, quota = dial(lab.standalone("enforceQuota=true")), "/zookeeper/quota/p"
    link.ok(*raw.multi(
        raw.create("/p"), raw.create(quota), raw.create(f"{quota}/zookeeper_stats"),
        raw.create(f"{quota}/zookeeper_limits", "count=-1,bytes=-1=;countHardLimit=3")))
    child = raw.create("/p/c", flags=2)
    assert [entry[1] for entry in link.get(*raw.multi(*[child] * 3))[0]] == [0, 0, OVER_QUOTA]
    link.send(raw.request(1, *child) * 4)
    assert [link.reply().error for _ in range(4)] == [0, 0, OVER_QUOTA, OVER_QUOTA]


def test_set_acl_binds_the_write_right_behind_it(trio, top, dial):
    link = dial(trio.followers()[0])
    link.send(raw.request(1, raw.SET_ACL, top, [pack(1, "world", "anyone")], -1)
              + raw.request(2, raw.SET_DATA, top, "", -1))
    assert [link.reply().error for _ in range(2)] == [0, NO_AUTH]


def test_the_super_user_passes_every_acl_on_every_member(lab, dial):
    ensemble = lab.ensemble(f"DigestAuthenticationProvider.superDigest={raw.SUPER_DIGEST}").start()
    link, other = map(dial, ensemble.followers())
    link.ok(raw.CREATE, "/locked", "", [pack(31, "ip", "192.0.2.1")], 0)
    link.ok(raw.AUTH, 0, "digest", "super:guess")
    assert link.call(raw.SET_DATA, "/locked", "guess", -1).error == NO_AUTH
    link.ok(raw.AUTH, 0, "digest", raw.SUPER)
    link.ok(raw.SET_DATA, "/locked", "super", -1)
    other.ok(raw.SYNC, "/")
    assert other.call(raw.GET_DATA, "/locked", False).error == NO_AUTH
    other.ok(raw.AUTH, 0, "digest", raw.SUPER)
    assert other.get(raw.GET_DATA, "/locked", False)[0] == b"super"


def test_nobody_is_the_super_user_by_default(trio, top, dial):
    link = dial(trio.leader())
    link.ok(raw.SET_ACL, top, [pack(1, "world", "anyone")], -1)
    link.ok(raw.AUTH, 0, "digest", raw.SUPER)
    assert link.call(raw.SET_DATA, top, "", -1).error == NO_AUTH


def test_an_observer_serves_but_does_not_vote(lab, dial):
    ensemble = lab.ensemble(observers=1).start()
    observer, leader = ensemble.servers[3], ensemble.leader()
    assert observer.mode() == "observer"
    link = dial(observer)
    link.ok(*raw.create("/a", flags=1))
    link.ok(raw.EXISTS, "/a", True)
    dial(leader).ok(raw.DELETE, "/a", -1)
    assert link.take_events() == [(DELETED, "/a")]

    config, stat = link.get(raw.GET_DATA, "/zookeeper/config", False)
    lines = re.findall(r"^server\..*\n", observer.config.read_text(), re.M)
    assert config.decode() == "".join(lines) + f"version={stat.mzxid:x}"
    assert (len(lines), stat.version, stat.size) == (4, -1, len(config))
    assert link.call(raw.SET_DATA, "/zookeeper/config", "", -1).error == NO_AUTH

    for follower in ensemble.followers()[:2]:
        follower.kill()
    wait_until(lambda: leader.word("srvr") == observer.word("srvr") == NOT_SERVING, "they give up")


def test_read_only_mode(lab, dial):
    ensemble = lab.ensemble("readonlymode.enabled=true").start()
    server, *others = ensemble.servers
    plain, owner = dial(server, tail=READ_ONLY), dial(server, tail=READ_ONLY)
    plain.ok(*raw.create("/a", "kept"))
    owner.ok(*raw.create("/owned", flags=1))
    assert server.word("isro") == "rw"

    for other in others:
        other.kill()
    wait_until(lambda: server.word("isro") == "ro", "it is read-only")
    assert plain.frame() is None and owner.frame() is None
    assert server.mode() == "read-only"
    assert server.word("srvr").split("\n")[1] == "READ-ONLY mode; serving only read-only clients"
    assert dial(server).session is None
    assert dial(server, tail=READ_ONLY, last_zxid=1 << 60).session is None
    assert dial(server, session=owner.session, tail=READ_ONLY).session is None
    guess = plain.session._replace(password=b"x" * 16)
    assert dial(server, session=guess, tail=READ_ONLY).session is None
    resumed = dial(server, session=plain.session, tail=READ_ONLY)
    assert resumed.session == plain.session

    link = dial(server, handshake=False)
    link.send(raw.greeting(tail=READ_ONLY))
    assert link.frame()[-1:] == READ_ONLY
    assert link.get(raw.GET_DATA, "/a", True)[0] == b"kept"
    for write in (raw.create("/b"), (raw.SET_DATA, "/a", "", -1), (raw.DELETE, "/a", -1),
                  (raw.SET_ACL, "/a", raw.OPEN, -1), raw.multi(raw.create("/b")), (raw.SYNC, "/")):
        assert link.call(*write).error == NOT_READ_ONLY
    leaving = dial(server, tail=READ_ONLY)
    leaving.ok(raw.CLOSE_SESSION)
    assert leaving.frame() is None

    start, silent = time.monotonic(), dial(server, tail=READ_ONLY, timeout_ms=1000)
    assert silent.session and silent.frame() is None
    assert time.monotonic() - start >= 1
    link.ok(raw.PING)

    others[0].start()
    assert link.frame() is None and resumed.frame() is None
    assert server.word("isro") == "rw"
    again = dial(server, session=owner.session, tail=READ_ONLY)
    assert again.get(raw.GET_EPHEMERALS, "/") == [[b"/owned"]]
    again.ok(*raw.create("/b"))


def test_kazoo_moves_in_and_out_of_read_only_mode(lab, dial, connect):
    ensemble = lab.ensemble("readonlymode.enabled=true").start()
    server, *others = ensemble.servers
    link = dial(server)
    for path in ("/kept", "/later"):  # a flush records that the writes before it are committed
        link.ok(*raw.create(path))
    for each in ensemble.servers:
        each.kill()
    server.start()
    wait_until(lambda: server.word("isro") == "ro", "it is read-only")
    client = connect(server, read_only=True)
    assert client.client_state == "CONNECTED_RO" and client.exists("/kept")
    for other in others:
        other.start()
    wait_until(lambda: client.client_state == "CONNECTED", "it may write")
    client.create("/a")


def test_a_lower_limit_on_requests(lab, dial):
    server = lab.standalone("jute.maxbuffer=4096")
    link = dial(server)
    link.ok(raw.SET_DATA, "/", "x" * 4075, -1)
    assert link.call(raw.SET_DATA, "/", "x" * 4076, -1) is None
    server.wait_for("jute.maxbuffer")
    assert dial(server, session=link.session).get(raw.EXISTS, "/", False)[0].size == 4075


def test_a_value_of_9_mib_survives_a_snapshot_and_a_restart(lab, dial):
    ensemble = lab.ensemble(f"jute.maxbuffer={10 << 20}", "snapSizeLimitInKb=1024").start()
    leader, (behind, follower) = ensemble.leader(), ensemble.followers()
    behind.kill()
    link, value = dial(follower), bytes(range(251)) * ((9 << 20) // 251 + 1)
    link.ok(raw.CREATE, "/large", raw.sized(value[1:]), raw.OPEN, 0)
    zxid = link.ok(raw.SET_DATA, "/large", raw.sized(value), -1).zxid

    def is_in_a_snapshot():
        link.ok(raw.SET_DATA, "/", "x" * (1 << 20), -1)  # the log must outgrow the last one
        return any(int(file.suffix[1:], 16) >= zxid
                   for file in leader.data.glob("zab-snapshot.*.*"))
    wait_until(is_in_a_snapshot, "the value is in a snapshot")
    for server in ensemble.servers:
        server.kill()
    for file in behind.data.iterdir():  # so that it needs the leader's snapshot
        if file.name != "myid":
            file.unlink()
    for server in ensemble.start().servers:
        link = dial(server)
        link.ok(raw.SYNC, "/")
        assert link.get(raw.GET_DATA, "/large", False)[0] == value


def test_sessions_outlive_a_reconfig_that_takes_longer_than_their_time_out(lab, dial, connect):
    """The leader waits ten peer time-outs for a joiner that never comes."""
    ensemble = lab.ensemble("reconfigEnabled=true", "peerTimeout=500",
                            f"DigestAuthenticationProvider.superDigest={raw.SUPER_DIGEST}").start()
    absent = f"server.4={HOST}:{free_port()}:{free_port()}"
    link = dial(ensemble.leader(), timeout_ms=3000)
    link.ok(raw.AUTH, 0, "digest", raw.SUPER)
    link.ok(*raw.create("/held", flags=1))
    link.send(raw.request(1, raw.RECONFIG, absent, "", "", raw.long(-1))
              + raw.request(2, raw.EXISTS, "/held", False) + raw.request(-2, raw.PING))
    reassurances = 0
    while (reply := link.reply()).xid == -2:
        reassurances += 1
        link.send(raw.request(-2, raw.PING))  # a client that stays silent would expire
    assert reassurances > 0 and reply[::2] == (1, NO_QUORUM)
    assert [link.reply()[::2] for _ in range(2)] == [(2, 0), (-2, 0)]

    zk, states = connect(ensemble.followers()[0], timeout=3), []
    zk.add_auth("digest", raw.SUPER)
    zk.add_listener(states.append)
    change, behind = zk.reconfig_async(absent, None, None, -1), zk.exists_async("/")
    with pytest.raises(NewConfigNoQuorumError):
        change.get(timeout=PATIENCE)
    assert behind.get(timeout=PATIENCE) and states == []
