"""Disks that are emptied, damaged or full lose no acknowledged write."""
import re
import time

import pytest

import raw
from faults import NoNamespace, SmallDisk
from harness import NOT_SERVING, Ensemble, wait_until
from workload import read_tree

BLOCK = 4096


def write_many(link, prefix, count):
    """In many flushes. Returns the paths, each of which holds its own name."""
    paths = [f"/{prefix}{n}" for n in range(count)]
    for start in range(0, count, 50):
        batch = paths[start:start + 50]
        link.send(b"".join(raw.request(1, *raw.create(path, path)) for path in batch))
        assert [link.reply().error for _ in batch] == [0] * len(batch)
    return paths


def assert_hold(servers, paths):
    trees = [read_tree(server) for server in servers]
    assert [path for path in paths if not trees[0].get(path, b"").startswith(raw.pack(path))] == []
    assert all(tree == trees[0] for tree in trees)


def empty_the_folder(server):
    for file in server.data.iterdir():
        if file.name != "myid":
            file.unlink()


def zero_a_block(server):
    segment = max(server.data.glob("zab-log.*"))
    with open(segment, "r+b") as file:
        middle = len(file.read().rstrip(b"\0")) // BLOCK // 2 * BLOCK
        file.seek(middle)
        assert b"/missed" in file.read(BLOCK)
        file.seek(middle)
        file.write(bytes(BLOCK))


@pytest.mark.parametrize("damage", [empty_the_folder, zero_a_block])
def test_a_damaged_member_and_a_stale_one_wait_for_the_third(lab, dial, damage):
    ensemble = lab.ensemble().start()
    a, (b, c) = ensemble.leader(), ensemble.followers()
    paths = write_many(dial(c), "shared", 100)
    c.kill()
    paths += write_many(dial(a), "missed", 3600)
    a.kill()
    b.kill()
    damage(b)

    for server in (b, c):
        server.start()
        wait_until(lambda: server.word("ruok"), "it listens")
    early = [dial(server, handshake=False) for server in (b, c)]
    for link in early:
        link.send(raw.greeting())
    end = time.monotonic() + 3  # an election takes a fraction of this
    while time.monotonic() < end:
        assert b.word("srvr") == c.word("srvr") == NOT_SERVING
        time.sleep(0.05)
    assert [link.welcome() for link in early] == [None, None]

    a.start()
    ensemble.leader()
    assert_hold([a, b, c], paths)

    # B votes again, and then is the only one to have the later writes.
    a.kill()
    ensemble.leader()
    paths += write_many(dial(b), "later", 100)
    assert_hold([b, c], paths)
    b.kill()
    c.kill()
    empty_the_folder(c)
    ensemble.start()
    assert_hold([a, b, c], paths)


@pytest.mark.parametrize("lines", [["snapSizeLimitInKb=1024"], []], ids=["snapshots", "log"])
def test_a_disk_with_no_reserve_halts_the_replica_until_there_is_room(lab, dial, lines):
    server = lab.server(*lines)
    try:
        disk = SmallDisk(lab, server)
    except NoNamespace as refusal:
        pytest.skip(f"no user namespaces: {refusal}")
    Ensemble([server]).start()
    link = dial(server)
    paths = write_many(link, "before", 1000)
    link.ok(*raw.create("/large", "x" * 200000))
    for n in range(200):
        disk.exhaust()
        reply = link.call(raw.SET_DATA, "/large", "x" * 200000, n)
        if reply is None:
            break
        assert reply.error == 0
    assert server.wait() == 1
    assert re.search("is halted: .*/zab-.*No space left on device", server.output())

    disk.exhaust()
    earlier = len(server.output())
    assert server.start().wait() == 1
    assert "No space left on device" in server.output()[earlier:]

    disk.make_room()
    Ensemble([server]).start()
    assert_hold([server], paths + write_many(dial(server), "after", 100))
    assert dial(server).get(raw.EXISTS, "/large", False)[0].version in (n, n + 1)
