"""Every release must open the folders and backups of version1/ and version2/, which stay."""
import hashlib
import json
import tarfile

import pytest

import raw
from harness import BUILD, HOST, Ensemble, free_port, run, wait_until
from test_import import SEQUENTIAL, SUPER
from version1.make import HERE, describe

VERSIONS = pytest.mark.parametrize("version", [1, 2])
HASHES = {1: "b6e6a8f2cc66245a7ebd9104e40c12fc48ef78e708e83b0e6b1be9dfc8666335",
          2: "05b0cf1714d0fdce37dcb22cc6e6ec55d093a0e2f159ea7f61baa0f427e747c3"}
SWEEP = "znode.container.checkIntervalMs=100"
NO_NODE, NO_AUTH = -101, -102


def zabctl(*words):
    ran = run(BUILD / "zabctl", *words)
    assert (ran.returncode, ran.stderr) == (0, "")
    return ran.stdout


def files_of(version):
    return HERE.with_name(f"version{version}")


def check(server, dial, version, source, tops):
    """Values, Stats and ACLs, and then what shows only in behaviour."""
    expected = json.loads((files_of(version) / "expected.json").read_text())
    tree = expected[source]
    Ensemble([server]).start()
    assert describe(dial(server)) == tree
    for top in tops:
        number, password = expected["sessions"][top]
        session = raw.Session(60000, number, bytes.fromhex(password))
        owner, link = dial(server, session=session, timeout_ms=60000), dial(server)
        assert owner.session == session
        assert [link.get(raw.GET_DATA, f"{top}/{name}", False)[0]
                for name in ("null", "é", "changed")] == [None, bytes(range(256)), b"second"]
        assert link.call(raw.GET_DATA, f"{top}/private", False).error == NO_AUTH
        assert link.call(raw.SET_DATA, f"{top}/read-only", "", -1).error == NO_AUTH
        path, stat = link.get(raw.CREATE2, f"{top}/queue/", "", raw.OPEN, SEQUENTIAL)
        assert path.decode() == f"{top}/queue/0000000003"
        assert stat.czxid > max(raw.Stat(*znode["stat"]).pzxid for znode in tree.values())

        link.ok(raw.SET_DATA, f"{top}/changed", "third", 1)  # which breaks any cache lease
        link.ok(raw.DELETE, f"{top}/container/child", 0)
        link.ok(raw.DELETE, f"{top}/brief/child", 0)
        owner.ok(raw.CLOSE_SESSION)
        for name in ("container", "brief", "ephemeral"):
            wait_until(lambda: link.call(raw.EXISTS, f"{top}/{name}", False).error == NO_NODE,
                       f"{name} goes")
        link.ok(raw.EXISTS, f"{top}/lasting", False)


def count_lost_leases(server):
    server.stop()
    return zabctl("print", "--log", server.data).count("loses a cache lease")


@VERSIONS
def test_the_files_were_not_regenerated(version):
    files = b"".join((files_of(version) / name).read_bytes()
                     for name in ("folder.tar.xz", "backup", "expected.json"))
    assert hashlib.sha256(files).hexdigest() == HASHES[version]


@VERSIONS
def test_the_folder_opens(lab, dial, version):
    # As at the founding, both are listed as voters. Only the stored change lets 1 lead alone.
    server = lab.server(SUPER, SWEEP, *(f"server.{n}={HOST}:{free_port()}" for n in (1, 2)))
    with tarfile.open(files_of(version) / "folder.tar.xz") as archive:
        for file in archive:
            (server.data / file.name).write_bytes(archive.extractfile(file).read())
    assert (server.data / "zab-state.a").read_bytes()[:8] == b"ZABS" + raw.pack(version)
    snapshot = zabctl("print", "--snapshot", server.data)
    assert "/early/queue" in snapshot and "/late" not in snapshot
    check(server, dial, version, "folder", ["/early", "/late"])
    members = json.loads(zabctl("--json", "--server", server.address, "members"))["members"]
    assert [(each["id"], each["role"]) for each in members] == [(1, "participant"), (2, "observer")]
    assert count_lost_leases(server) == (2 if version > 1 else 0)


@VERSIONS
def test_the_backup_restores(lab, dial, version):
    server = lab.server(SUPER, SWEEP)
    backup = files_of(version) / "backup"
    assert backup.read_bytes()[:8] == b"ZABA" + raw.pack(version)
    zabctl("restore", "--after", 1 << 32, backup, server.data)
    check(server, dial, version, "backup", ["/early"])
    assert count_lost_leases(server) == (1 if version > 1 else 0)
