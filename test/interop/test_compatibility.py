"""Faults that users met in other servers. ZooKeeper runs each test too, as proof of the answer."""
import itertools

import pytest

import raw
import reference
from harness import Lab
from raw import CHILDREN, CREATED, FAILED, pack, request

_names = itertools.count()


@pytest.fixture(scope="module", params=["zabd", "ZooKeeper"])
def server(request, trio, tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("reference"))
    try:
        yield trio.followers()[0] if request.param == "zabd" else reference.zookeeper(lab)
    finally:
        lab.close()


@pytest.fixture
def link(server, dial):
    return dial(server)


@pytest.fixture
def p(link):
    return link.get(*raw.create(f"/compatible{next(_names)}"))[0].decode()


def test_create2_reports_the_size(link, p):
    assert link.get(raw.CREATE2, f"{p}/c", "abc", raw.OPEN, 0)[1].size == 3


def test_what_a_child_does_to_its_parent(link, p):
    [before] = link.get(raw.EXISTS, p, False)
    zxids, stats = [], []
    for change in (raw.create(f"{p}/c"), (raw.SET_DATA, f"{p}/c", "1", -1),
                   (raw.DELETE, f"{p}/c", -1)):
        zxids.append(link.ok(*change).zxid)
        stats += link.get(raw.EXISTS, p, False)
    assert [stat.cversion for stat in stats] == [1, 1, 2]
    assert [stat.pzxid for stat in stats] == [zxids[0], zxids[0], zxids[2]]
    assert {(stat.mtime, stat.mzxid) for stat in stats} == {(before.mtime, before.mzxid)}


def test_a_narrow_entry_does_not_hide_a_wide_one(link, p):
    acl = [(31, b"world", b"anyone"), (1, b"digest", raw.SUPER_DIGEST.encode())]
    link.ok(raw.CREATE, f"{p}/c", "", [pack(n, *map(raw.sized, who)) for n, *who in acl], 0)
    assert link.get(raw.GET_ACL, f"{p}/c")[0] == acl
    link.ok(raw.SET_DATA, f"{p}/c", "anonymous", -1)


def test_a_create_right_behind_an_auth_has_its_identity(link, p):
    link.send(request(-4, raw.AUTH, 0, "digest", raw.SUPER)
              + request(1, raw.CREATE, f"{p}/c", "", [pack(31, "auth", "")], 0))
    assert [link.reply()[::2] for _ in range(2)] == [(-4, 0), (1, 0)]
    assert link.get(raw.GET_ACL, f"{p}/c")[0] == [(31, b"digest", raw.SUPER_DIGEST.encode())]


def test_a_failed_multi_has_its_errors_in_its_entries(link, p):
    [entries] = link.get(*raw.multi(raw.create(f"{p}/c"), (raw.CHECK, f"{p}/missing", -1),
                                    (raw.DELETE, f"{p}/c", -1)))
    assert entries == [(FAILED, error, [error]) for error in (0, -101, -2)]


def test_a_sequential_create_in_a_multi_fires_the_parent_s_watch(link, p):
    link.ok(raw.GET_CHILDREN, p, True)
    link.ok(*raw.multi(raw.create(f"{p}/c", flags=2)))
    assert link.events == [(CHILDREN, p)]


def test_multi_read_of_a_missing_znode(link, p):
    reply = link.ok(*raw.multi((raw.GET_DATA, f"{p}/missing", False), opcode=raw.MULTI_READ))
    assert reply.body == pack(-1, False, -101, -101, -1, True, -1)


def test_several_large_set_watches_after_a_reconnect(server, link, p, dial):
    frames = [[f"{p}/{frame}-{n:0100}" for n in range(1200)] for frame in range(6)]
    assert all(len(pack(paths)) > 128 << 10 for paths in frames)
    link = dial(server, session=link.session)
    link.send(b"".join(request(-8, raw.SET_WATCHES, raw.long(0), [], paths, [])
                       for paths in frames))
    assert [link.reply()[::2] for _ in frames] == [(-8, 0)] * len(frames)
    ends = [path for paths in frames for path in (paths[0], paths[-1])]
    link.ok(*raw.multi(*map(raw.create, ends)))
    assert link.events == [(CREATED, path) for path in ends]
