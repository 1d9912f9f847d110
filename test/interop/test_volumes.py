"""Members on small volumes refuse growth in time, start with no room, and give room back.

ZAB_VOLUME_MB=360 runs these on larger ones."""
import os
import re
import tarfile

import pytest

import raw
from faults import NoNamespace, SmallDisk
from harness import HOST, Ensemble, free_port, wait_until
from test_full import FULL, Crowd, assert_sound, restart
from test_words import metrics
from version1.make import HERE

VOLUME_MB = int(os.environ.get("ZAB_VOLUME_MB", 32))
SEQUENTIAL = 2
VOLUME = VOLUME_MB << 20


def mount(lab, servers):
    try:
        return [SmallDisk(lab, server, VOLUME_MB) for server in servers]
    except NoNamespace as refusal:
        pytest.skip(f"no user namespaces: {refusal}")


def folder_bytes(server):
    return int(re.match(r"datadir_size: (\d+)", server.word("dirs"))[1])


@pytest.mark.parametrize("junk", [False, True])
@pytest.mark.parametrize("size", [1000, 100_000])
def test_small_volumes_fill_up_restart_and_are_emptied(lab, dial, size, junk):
    ensemble, crowd = lab.ensemble(), Crowd(dial, size)
    disks = mount(lab, ensemble.servers)
    servers = ensemble.start().servers
    assert crowd.fill(servers) > VOLUME / 6
    assert int(metrics(servers[0])["limit_bytes"]) <= VOLUME / 4
    for _ in range(4):
        for disk in disks * junk:
            disk.fill()
        restart(ensemble)
        assert all(crowd.is_refused(server) for server in servers)
    crowd.delete(servers)
    wait_until(lambda: not any(map(crowd.is_refused, servers)), "the refusal lifts")
    assert_sound(ensemble)


@pytest.mark.parametrize("junk", [False, True])
def test_a_full_tree_on_small_volumes_is_overwritten(lab, dial, junk):
    ensemble, crowd = lab.ensemble(), Crowd(dial, 100_000)
    disks = mount(lab, ensemble.servers)
    servers = ensemble.start().servers
    crowd.fill(servers)
    for disk in disks * junk:
        disk.fill()
    for _ in range(10):  # over twice the volume
        crowd.overwrite(servers)
    restart(ensemble)
    crowd.delete(servers)
    assert_sound(ensemble)


@pytest.mark.parametrize("size", [1000, 100_000])
def test_growth_is_refused_when_others_fill_the_volume(lab, dial, size):
    server = lab.server()
    [disk] = mount(lab, [server])
    link = dial(Ensemble([server]).start().leader())
    link.ok(*raw.create("/before"))
    disk.fill()
    while (reply := link.call(*raw.create("/n", "x" * size, SEQUENTIAL))).error == 0:
        pass
    assert reply.error == FULL
    link.ok(raw.DELETE, "/before", -1)
    disk.make_room()
    wait_until(lambda: link.call(*raw.create("/after", "x" * size)).error == 0, "the refusal lifts")


def test_the_folder_shrinks_after_a_large_delete(lab, dial, figure):
    server, crowd = lab.standalone(), Crowd(dial, 100_000)
    size = crowd.fill([server], most=max(100, VOLUME_MB * 4 // 3 + 20))
    assert folder_bytes(server) > size
    crowd.delete([server])
    wait_until(lambda: folder_bytes(server) < 25 << 20, "a segment and the reserve are left")
    figure("MiB in the folder", folder_bytes(server) / 2 ** 20)


def test_a_folder_of_version_1_starts_on_a_nearly_full_volume(lab, dial):
    server = lab.server(*(f"server.{n}={HOST}:{free_port()}" for n in (1, 2)))
    [disk] = mount(lab, [server])
    with tarfile.open(HERE / "folder.tar.xz") as archive:
        for file in archive:
            (server.data / file.name).write_bytes(archive.extractfile(file).read())
    disk.fill()
    os.truncate(disk.filler, disk.filler.stat().st_size - (256 << 10))
    for name in ("null", "é", "changed"):
        link = dial(Ensemble([server]).start().leader())
        link.ok(raw.DELETE, f"/late/{name}", -1)
        assert server.stop() == 0
