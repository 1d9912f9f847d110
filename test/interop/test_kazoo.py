"""kazoo, unchanged, against three servers."""
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kazoo import exceptions as errors
from kazoo.security import OPEN_ACL_UNSAFE, make_acl, make_digest_acl

import raw
from harness import PATIENCE, wait_until


@pytest.fixture
def clients(trio, top, connect):
    """One on each server."""
    return [connect(server) for server in trio.servers]


def test_operations_and_their_errors(zk, top):
    node = zk.create(f"{top}/é", b"one")
    assert zk.get(node)[0] == b"one"
    assert zk.get_children(top) == ["é"]
    assert zk.sync(node) == node
    zk.create(f"{top}/brief", ephemeral=True)
    for error, call in [
        (errors.NodeExistsError, lambda: zk.create(node)),
        (errors.NoNodeError, lambda: zk.create(f"{top}/absent/child")),
        (errors.NoNodeError, lambda: zk.get(f"{top}/absent")),
        (errors.BadVersionError, lambda: zk.set(node, b"two", version=1)),
        (errors.BadVersionError, lambda: zk.delete(node, version=1)),
        (errors.NotEmptyError, lambda: zk.delete(top)),
        (errors.NoChildrenForEphemeralsError, lambda: zk.create(f"{top}/brief/child")),
        (errors.BadArgumentsError, lambda: zk.create(f"{top}/\x01")),
        (errors.BadArgumentsError, lambda: zk.delete("/zookeeper")),
    ]:
        with pytest.raises(error):
            call()
    for value in (None, b"", b"\0\xff"):
        zk.set(node, value)
        assert zk.get(node)[0] == value
    zk.delete(node, version=3)
    assert zk.exists(node) is None


def test_stat(zk, top):
    node, made = zk.create(f"{top}/a", b"abc", include_data=True)
    assert made.czxid == made.mzxid == made.pzxid > 0
    assert made.ctime == made.mtime == pytest.approx(time.time() * 1000, abs=PATIENCE * 1000)
    assert made[4:10] == (0, 0, 0, 0, 3, 0)

    changed = zk.set(node, b"abcd")
    assert changed == made._replace(mzxid=changed.mzxid, mtime=changed.mtime, version=1,
                                    dataLength=4)
    assert changed.mzxid > made.mzxid

    zk.delete(zk.create(f"{node}/gone"))
    child, stat = zk.create(f"{node}/s-", ephemeral=True, sequence=True, include_data=True)
    assert child == f"{node}/s-0000000001"
    assert stat.ephemeralOwner == zk.client_id[0]
    assert zk.get_children(node, include_data=True) == (
        ["s-0000000001"], changed._replace(cversion=3, numChildren=1, pzxid=stat.czxid))


def test_acls(zk, top, clients):
    stranger = clients[0]
    zk.add_auth("digest", "user:password")
    mine = make_digest_acl("user", "password", all=True)
    node = zk.create(f"{top}/private", b"secret", acl=[make_acl("auth", "", all=True)])
    assert zk.get_acls(node)[0] == [mine]
    stranger.sync(node)
    for call in (stranger.get, stranger.get_children, stranger.get_acls,
                 lambda path: stranger.set(path, b""), lambda path: stranger.create(f"{path}/a")):
        with pytest.raises(errors.NoAuthError):
            call(node)

    assert zk.set_acls(node, [mine, make_acl("ip", "127.0.0.0/8", read=True)], 0).aversion == 1
    stranger.sync(node)
    assert stranger.get(node)[0] == b"secret"
    with pytest.raises(errors.NoAuthError):
        stranger.set(node, b"")
    with pytest.raises(errors.BadVersionError):
        zk.set_acls(node, OPEN_ACL_UNSAFE, 0)
    with pytest.raises(errors.InvalidACLError):
        zk.set_acls(node, [make_acl("nonsense", "id", all=True)])
    stranger.add_auth("digest", "user:password")
    assert stranger.set(node, b"").version == 1


def test_multi_is_all_or_nothing(zk, top):
    multi = zk.transaction()
    multi.create(f"{top}/a", b"1")
    multi.set_data(f"{top}/a", b"2")
    multi.check(f"{top}/a", 1)
    multi.create(f"{top}/b")
    multi.delete(f"{top}/b")
    path, stat, *rest = multi.commit()
    assert (path, stat.version, rest) == (f"{top}/a", 1, [True, f"{top}/b", True])
    assert stat.czxid == stat.mzxid

    multi = zk.transaction()
    multi.delete(f"{top}/a")
    multi.check(top, 7)
    multi.create(f"{top}/c")
    assert [type(result) for result in multi.commit()] == [
        errors.RolledBackError, errors.BadVersionError, errors.RuntimeInconsistency]
    assert zk.get_children(top) == ["a"]
    assert zk.transaction().commit() == []


def test_a_value_of_a_megabyte_reaches_every_server(zk, top, clients):
    value = bytes(range(250)) * 4000
    zk.set(top, value)
    for client in clients:
        client.sync(top)
        assert client.get(top)[0] == value


def test_pipelined_requests_take_effect_in_order(zk, top):
    pairs = [(zk.set_async(top, b"%d" % n, version=n), zk.get_async(top)) for n in range(200)]
    for n, (write, read) in enumerate(pairs):
        assert write.get().version == n + 1
        assert read.get()[0] == b"%d" % n


def test_a_silent_session_expires_and_a_pinging_one_does_not(trio, zk, top, connect, dial):
    pinging = connect(trio.followers()[1], timeout=3)
    pinging.create(f"{top}/pinging", ephemeral=True)
    silent = dial(trio.followers()[1], timeout_ms=4000)
    last_word = time.monotonic()
    silent.ok(*raw.create(f"{top}/silent", flags=1))
    zk.sync(top)
    gone = threading.Event()
    assert zk.exists(f"{top}/silent", watch=lambda event: gone.set())
    assert gone.wait(PATIENCE)
    assert time.monotonic() - last_word >= 4
    assert zk.get_children(top) == ["pinging"]
    assert silent.reply() is None
    assert dial(trio.leader(), session=silent.session).session == raw.NO_SESSION

    pinging.stop()
    zk.sync(top)
    assert zk.get_children(top) == []


def test_a_session_moves_with_its_ephemerals(trio, top, connect, dial):
    first, second = trio.followers()
    old = dial(first)
    old.ok(*raw.create(f"{top}/mine", flags=1))
    moved = connect(second, client_id=(old.session.id, old.session.password))
    assert moved.exists(f"{top}/mine").ephemeralOwner == moved.client_id[0] == old.session.id
    assert old.call(*raw.create(f"{top}/stale")) is None
    moved.sync(top)
    assert moved.get_children(top) == ["mine"]


def test_lock(top, clients):
    def add(client):
        for _ in range(10):
            with client.Lock(f"{top}/lock"):
                client.set(top, client.get(top)[0] + b"x")

    with ThreadPoolExecutor() as pool:
        list(pool.map(add, clients, timeout=PATIENCE))
    clients[0].sync(top)
    assert clients[0].get(top)[0] == b"x" * 30


def test_election(zk, top, clients):
    terms = []

    def lead(n):
        terms.append(n)
        waiting = 3 - len(set(terms))
        wait_until(lambda: len(zk.Election(top).contenders()) == waiting + 1, "the others stand")
        terms.append(n)

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: clients[n].Election(top, str(n)).run(lead, n), range(3),
                      timeout=PATIENCE))
    assert sorted(terms[::2]) == [0, 1, 2]
    assert terms[::2] == terms[1::2]


def test_party(zk, top, clients):
    for name, client in zip("abc", clients):
        client.Party(top, name).join()
    zk.sync(top)
    assert sorted(zk.Party(top)) == ["a", "b", "c"]
    clients[1].stop()
    zk.sync(top)
    assert sorted(zk.Party(top)) == ["a", "c"]


def test_data_watch_and_children_watch(zk, top, clients):
    values, lists = [], []
    zk.DataWatch(f"{top}/a", lambda data, stat: values.append(data))
    zk.ChildrenWatch(top, lists.append)
    clients[0].create(f"{top}/a", b"1")
    wait_until(lambda: values == [None, b"1"] and lists == [[], ["a"]], "the create is seen")
    clients[1].set(f"{top}/a", b"2")
    wait_until(lambda: values[2:] == [b"2"], "the change is seen")
    clients[2].delete(f"{top}/a")
    wait_until(lambda: values[3:] == [None] and lists[2:] == [[]], "the delete is seen")


def test_the_version_is_understood(zk):
    assert zk.server_version()[:3] == (3, 9, 0)
