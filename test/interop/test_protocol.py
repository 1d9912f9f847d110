"""Handshakes, watches and abnormal frames, on bare sockets."""
import socket
import struct

import pytest

import raw
from raw import CHANGED, CHILDREN, CREATED, DELETED, pack, request


@pytest.fixture
def server(trio):
    return trio.followers()[1]


@pytest.fixture
def link(server, top, dial):
    return dial(server)


@pytest.mark.parametrize("tail", [b"", b"\0"])
def test_the_handshake_echoes_the_read_only_flag(server, dial, tail):
    link = dial(server, handshake=False)
    link.send(raw.greeting(tail=tail) + request(-2, raw.PING))
    assert len(link.frame()) == 36 + len(tail)
    assert link.reply().xid == -2


def test_the_time_out_is_clamped(server, dial):
    assert dial(server, timeout_ms=-5).session.timeout_ms == 1000
    assert dial(server, timeout_ms=2**31 - 1).session.timeout_ms == 60000


def test_a_client_from_the_future_is_turned_away(server, dial):
    assert dial(server, last_zxid=1 << 60).session is None


def test_a_wrong_password_disturbs_nobody(server, link, dial):
    wrong = dial(server, session=link.session._replace(password=b"x" * 16))
    assert wrong.session == raw.NO_SESSION
    assert wrong.frame() is None
    link.ok(raw.SYNC, "/")


def test_resuming_closes_the_older_connection(server, link, dial):
    assert dial(server, session=link.session).session == link.session
    assert link.frame() is None


def test_close_session_answers_what_came_before(server, link, zk, top, dial):
    link.send(request(1, *raw.create(f"{top}/a", flags=1)) + request(2, raw.CLOSE_SESSION))
    assert [link.reply()[::2] for _ in range(2)] == [(1, 0), (2, 0)]
    assert link.frame() is None
    zk.sync(top)
    assert zk.get_children(top) == []
    assert dial(server, session=link.session).session == raw.NO_SESSION


def test_a_refused_reconfig_keeps_its_place(link, top):
    reconfig = raw.RECONFIG, "", "1", "", raw.long(-1)
    link.send(request(1, *reconfig) + request(-2, raw.PING) + request(2, *reconfig)
              + request(3, raw.EXISTS, top, False))
    assert [link.reply()[::2] for _ in range(4)] == [(1, -123), (-2, 0), (2, -123), (3, 0)]


def test_an_event_precedes_the_reply_that_shows_its_change(link, top):
    link.ok(raw.GET_DATA, top, True)
    link.ok(raw.EXISTS, top, True)
    link.ok(raw.SET_DATA, top, "1", -1)
    assert link.events == [(CHANGED, top)]
    link.ok(raw.SET_DATA, top, "2", -1)
    assert link.take_events() == [(CHANGED, top)]


def churn(zk, top):
    zk.set(top, b"1")
    zk.create(f"{top}/a")
    zk.set(f"{top}/a", b"1")
    zk.delete(f"{top}/a")


def test_a_persistent_watch_stays_until_removed(link, zk, top):
    assert link.ok(raw.ADD_WATCH, top, 0).body == pack(0)
    churn(zk, top)
    assert link.take_events() == [(CHANGED, top), (CHILDREN, top), (CHILDREN, top)]
    link.ok(raw.REMOVE_WATCHES, top, 3)
    churn(zk, top)
    assert link.take_events() == []
    assert link.call(raw.REMOVE_WATCHES, top, 3).error == -121


def test_a_recursive_watch_sees_descendants(link, zk, top):
    link.ok(raw.ADD_WATCH, top, 1)
    churn(zk, top)
    child = f"{top}/a"
    assert link.take_events() == [
        (CHANGED, top), (CREATED, child), (CHANGED, child), (DELETED, child)]


def test_set_watches_tells_what_was_missed_and_watches_the_rest(link, zk, top):
    same, changed, gone, born, unborn, kept, deep = (f"{top}/{name}" for name in "abcdefg")
    for path in (changed, gone, kept, deep, same):
        zk.create(path)
    seen = struct.pack(">q", zk.exists(same).czxid)
    zk.set(changed, b"1")
    zk.delete(gone)
    zk.create(born)
    link.take_events()

    link.ok(raw.SET_WATCHES2, seen, [same, changed, gone], [born, unborn], [same, top, gone],
            [kept], [deep])
    assert link.events == [
        (CHANGED, changed), (DELETED, gone), (CREATED, born), (CHILDREN, top), (DELETED, gone)]
    link.events.clear()
    for path in (same, kept, same, kept):
        zk.set(path, b"1")
    for path in (unborn, f"{same}/x", f"{deep}/x"):
        zk.create(path)
    assert link.take_events() == [(CHANGED, same), (CHANGED, kept), (CHANGED, kept),
                                  (CREATED, unborn), (CHILDREN, same), (CREATED, f"{deep}/x")]


def test_set_watches_takes_a_full_frame(link, top):
    paths = [f"{top}/{n}" for n in range(25000)]
    link.ok(raw.SET_WATCHES, bytes(8), paths, paths, [])
    assert link.take_events() == [(DELETED, path) for path in paths]
    for path in (paths[0], paths[-1]):
        link.ok(*raw.create(path))
        assert link.take_events() == [(CREATED, path)]


def test_set_watches_that_is_cut_short_does_nothing(link, zk, top):
    assert link.call(raw.SET_WATCHES, bytes(8), [top], [f"{top}/a"]).error == -5
    zk.create(f"{top}/a")
    assert link.take_events() == []


def test_refusals_keep_their_place_and_the_connection(link, top):
    cases = [
        (raw.create(f"{top}/a"), 0),
        ((raw.GET_DATA, top), -5),
        ((raw.GET_DATA, -1, False), -5),
        ((raw.SET_DATA, f"{top}/a", "1", -1), 0),
        ((raw.ADD_WATCH, top, 2), -5),
        ((raw.REMOVE_WATCHES, top, 9), -5),
        ((raw.SET_WATCHES, bytes(8), 1), -5),
        ((raw.MULTI, raw.SYNC, False, -1, top, -1, True, -1), -5),
        (raw.create(f"{top}/b", flags=9), -8),
        (raw.create(f"{top}/b\0c"), -8),
        (raw.create("relative"), -8),
        ((raw.CREATE, f"{top}/b", "", [], 0), -114),
        ((raw.CREATE, f"{top}/b", "", -1, 0), -114),
        ((raw.CREATE_TTL, f"{top}/b", "", raw.OPEN, 5, raw.long(0)), -8),
        ((raw.RECONFIG, "", "1", "", raw.long(-1)), -123),
        ((raw.GET_DATA, "relative", False), -101),
        ((raw.DELETE, f"{top}/a", 1), 0),
    ]
    link.send(b"".join(request(xid, *fields) for xid, (fields, _) in enumerate(cases)))
    assert [link.reply()[::2] for _ in cases] == list(enumerate(error for _, error in cases))


def test_an_unknown_opcode_closes_the_connection_but_not_the_session(server, link, dial):
    assert link.call(999) == (1, -1, -6, b"")
    assert link.frame() is None
    assert dial(server, session=link.session).session == link.session


def test_an_unknown_scheme_closes_the_connection(link):
    assert link.call(raw.AUTH, 0, "nonsense", "credential") == (1, 0, -115, b"")
    assert link.frame() is None


def test_a_null_credential_closes_the_connection(link):
    assert link.call(raw.AUTH, 0, "digest", -1) == (1, 0, -115, b"")
    assert link.frame() is None


@pytest.mark.parametrize("start", [pack(-1), pack(1 << 20), pack(4, 0)])
def test_a_bad_length_closes_the_connection_but_not_the_session(server, link, dial, start):
    link.send(start)
    assert link.frame() is None
    assert dial(server, session=link.session).session == link.session


def test_the_largest_frame_is_taken(link, top):
    link.ok(raw.SET_DATA, top, "x" * (1048555 - len(top)), -1)


def test_a_frame_may_come_byte_by_byte(link, top):
    link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in request(1, raw.SYNC, top):
        link.send(bytes([byte]))
    assert link.reply().body == pack(top)


def test_many_large_replies_all_arrive(link, top):
    link.ok(raw.SET_DATA, top, "x" * 1000000, -1)
    link.send(b"".join(request(xid, raw.GET_DATA, top, False) for xid in range(1000)))
    for xid in range(1000):
        reply = link.reply()
        assert (reply.xid, len(reply.body)) == (xid, 4 + 1000000 + 68)


def test_a_deep_pipeline_keeps_its_order(link, top):
    link.send(b"".join(request(n, raw.SET_DATA, top, "", n) for n in range(20000)))
    assert [link.reply()[::2] for _ in range(20000)] == [(n, 0) for n in range(20000)]
