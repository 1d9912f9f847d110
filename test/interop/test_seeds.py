"""Zxids through restores and imports, and the export that a standalone ZooKeeper starts from."""
import json
import random
import shutil

import pytest

import damage
import raw
from harness import BUILD, Ensemble, run, wait_until
from raw import OPEN, create, long
from reference import as_zookeeper, serves
from test_import import CONTAINER, EPHEMERAL, SEQUENTIAL, SUPER, TTL, dump, pipeline, random_write

USAGE, DAMAGED = 2, 9
NO_SWEEP = "znode.container.checkIntervalMs=1000000"


def zabctl(*words, code=0):
    done = run(BUILD / "zabctl", *words, env={"ZABCTL_AUTH": raw.SUPER})
    assert done.returncode == code, done
    return done


@pytest.fixture
def backup(lab):
    server = lab.standalone(SUPER)
    zabctl("--server", server.address, "backup", lab.folder / "backup")
    server.stop()
    return lab.folder / "backup"


@pytest.fixture
def go_on(lab, dial):
    """Seeds a server, and stops it after a write. Returns its folder and that write's zxid."""
    def seed_and_write(*words):
        server = lab.server(SUPER)
        zabctl(*words, server.data)
        zxid = dial(Ensemble([server]).start().servers[0]).ok(*create("/n", "", SEQUENTIAL)).zxid
        server.stop()
        return server, zxid
    return seed_and_write


def test_zxids_rise_and_fit_a_double_through_seeds_in_quick_succession(backup, go_on):
    first, zxid = go_on("restore", backup)
    zxids = [zxid]

    def follow(*words):
        server, zxid = go_on(*words)
        zxids.append(zxid)
        return server

    server = follow("restore", "--after", first.data, backup)
    follow("restore", "--after", hex(zxids[-1]), backup)
    server = follow("salvage", "--yes", "--after", zxids[-1], server.data)
    server = follow("salvage", "--yes", server.data)
    for file in damage.segments(server) + damage.snapshots(server):
        file.unlink()
    zabctl("verify", server.data, code=DAMAGED)
    follow("restore", "--after", server.data, backup)
    assert sorted(set(zxids)) == zxids and zxids[-1] < 2 ** 53


def test_a_folder_that_was_set_aside_is_found_without_being_named(lab, dial, backup):
    server = lab.server(SUPER)
    old, zxids = server.data.with_name("old"), []

    def set_aside():
        zxids.append(dial(Ensemble([server]).start().servers[0]).ok(*create(f"/{len(zxids)}")).zxid)
        server.stop()
        old.rename(lab.folder / f"old{len(zxids)}")
        server.data.rename(old)
        server.data.mkdir()
        shutil.copy(old / "myid", server.data)

    old.mkdir()
    assert "may repeat" in zabctl("restore", backup, server.data).stderr
    for words in [("restore", backup)] * 2 + [("salvage", "--yes", lab.folder / "old2")]:
        set_aside()
        said = zabctl(*words, f"{server.data}/").stderr
        assert f"of {old}" in said and "may repeat" not in said
    set_aside()
    assert sorted(set(zxids)) == zxids and zxids[-1] < 2 ** 53

    for file in old.glob("zab-*"):
        file.write_bytes(b"ruined")
    assert "give --after" in zabctl("restore", backup, server.data, code=DAMAGED).stderr
    assert zabctl("restore", "--after", zxids[-1], backup, server.data).stderr == ""
    assert "may repeat" in zabctl("export", backup, lab.folder / "export").stderr


def test_the_latest_seed_wins_and_goes_on_after_what_an_earlier_one_names(lab, dial, backup, go_on):
    later, _ = go_on("restore", backup)
    ensemble, after = lab.ensemble(), 2000000 << 32
    zabctl("restore", "--after", after, backup, ensemble.servers[2].data)
    zabctl("salvage", "--yes", later.data, ensemble.servers[0].data)
    link = dial(ensemble.start().leader())
    assert after < link.ok(raw.DELETE, "/n0000000000", 0).zxid < 2 ** 53


def test_zxids_that_were_beyond_a_double_go_on_rising(lab, backup, go_on):
    large = 47000000 << 32  # as release 0.1 gave after a restore
    assert "2^53" in zabctl("restore", "--after", large, backup, lab.folder / "seed").stderr
    assert "2^53" in zabctl("export", "--after", large, backup, lab.folder / "export").stderr
    server, zxid = go_on("restore", "--after", large, backup)
    assert "2^53" in zabctl("salvage", "--yes", server.data, lab.folder / "salvaged").stderr
    assert large < zxid < go_on("salvage", "--yes", server.data)[1]


def test_what_after_names_must_tell_of_a_history(lab, backup):
    new = lab.folder / "new"
    for old, code, cause in [(lab.folder / "missing", 1, "cannot read"),
                             (lab.server().data, USAGE, "none of libzab's files"),
                             (1048705, USAGE, "takes a whole zxid"), (0, 1, "cannot read"),
                             (1 << 63, USAGE, "no zxids are left")]:
        for command in ("restore", "export"):
            assert cause in zabctl(command, "--after", old, backup, new, code=code).stderr
    assert not new.exists()


def test_a_seed_that_strayed_among_data_does_not_hide_it(lab, backup, go_on):
    server, _ = go_on("restore", backup)
    before = zabctl("verify", server.data).stdout
    shutil.copy(backup, server.data / "zab-seed")
    done = zabctl("verify", server.data)
    assert done.stdout == before != zabctl("verify", backup).stdout and "ignoring" in done.stderr


def test_the_old_folder_is_found_however_the_new_one_is_named(lab, backup, go_on):
    go_on("restore", backup)[0].data.rename(lab.folder / "old")
    for n, name in enumerate([".", "./", "../new2/", "inner/..", "../new4/."]):
        (lab.folder / f"new{n}/inner").mkdir(parents=True)
        done = run(BUILD / "zabctl", "restore", backup, name, cwd=lab.folder / f"new{n}")
        assert done.returncode == 0 and "zxids go on above" in done.stderr, name


def test_an_empty_tree_is_exported_but_never_onto_data(lab, dial):
    server, old = lab.standalone(), lab.server()
    expected = dump(dial(server))
    server.stop()
    zabctl("export", server.data, f"{old.data}/version-2/")
    for folder in server.data, old.data, old.data / "version-2":
        before = sorted(folder.rglob("*"))
        assert "holds data already" in zabctl("export", server.data, folder, code=USAGE).stderr
        assert sorted(folder.rglob("*")) == before
    as_zookeeper(old).start()
    wait_until(lambda: serves(old), "ZooKeeper serves")
    link = dial(old)
    assert dump(link) == expected and link.ok(*create("/first")).zxid >> 32 > 1


def test_a_tree_goes_to_zookeeper_and_comes_back(lab, dial, go_on):
    server, rng = lab.standalone(SUPER, NO_SWEEP, "jute.maxbuffer=4000000"), random.Random(1)
    link = dial(server, timeout_ms=60000)
    quota = "/zookeeper/quota/p0"
    for reply in pipeline(link, [
            *(create(f"/p{n}") for n in range(10)), create("/large", "x" * 3000000),
            create(quota), create(f"{quota}/zookeeper_limits", "count=100000,bytes=-1"),
            create(f"{quota}/zookeeper_stats", "count=0,bytes=0"),
            create("/counted"), create("/counted/a"), (raw.DELETE, "/counted/a", -1),
            create("/held", flags=EPHEMERAL), (raw.CREATE_CONTAINER, "/box", "", OPEN, CONTAINER),
            create("/box/a"), (raw.CREATE_TTL, "/brief", "", OPEN, TTL, long(10 ** 9)),
            (raw.CREATE, "/private", "", [raw.pack(31, "digest", raw.SUPER_DIGEST)], 0)]):
        assert reply.error == 0
    pipeline(link, [random_write(rng) for _ in range(3000)])
    expected = dump(link)
    zabctl("--server", server.address, "backup", lab.folder / "backup")
    seen = link.ok(raw.PING).zxid
    old = lab.server()
    assert "is locked" in zabctl("export", server.data, old.data, code=4).stderr
    server.stop()

    before = damage.contents(server.data)
    said = zabctl("export", server.data, old.data).stderr
    assert damage.contents(server.data) == before
    assert "extendedTypesEnabled=true" in said and "-Djute.maxbuffer=3001024" in said
    assert "holds data already" in zabctl("export", server.data, old.data, code=USAGE).stderr
    zabctl("export", lab.folder / "backup", lab.folder / "other")
    [snapshot], [other] = old.data.glob("version-2/*"), lab.folder.glob("other/version-2/*")
    assert snapshot.stat().st_mode & 0o77 == 0
    # Between the sessions and the seal they are the same. The backup has zabctl's session too.
    assert snapshot.read_bytes()[20 + 12:-13] == other.read_bytes()[20 + 24:-13]

    as_zookeeper(old, f"zookeeper.{SUPER}", NO_SWEEP, "jute.maxbuffer=3001024").start()
    wait_until(lambda: serves(old), "ZooKeeper serves")
    assert dial(old, session=link.session, last_zxid=seen).session == raw.NO_SESSION
    assert dial(old).call(raw.GET_DATA, "/private", False).error == -102
    link = dial(old, last_zxid=seen, timeout_ms=60000)
    assert dump(link) == expected
    path, stat = link.get(raw.CREATE2, "/counted/", "", OPEN, SEQUENTIAL)
    assert path == b"/counted/0000000001" and stat.czxid > seen
    expected = dump(link)
    old.stop()

    # ZooKeeper has logged a digest of the tree that it loaded, which the import checks.
    new = lab.server(SUPER, NO_SWEEP, "jute.maxbuffer=4000000")
    assert json.loads(zabctl("--json", "import", old.data, new.data).stdout)["verified"]
    link = dial(Ensemble([new]).start().servers[0], session=link.session, last_zxid=stat.czxid)
    assert dump(link) == expected
    zxid = link.ok(*create("/again")).zxid
    new.stop()
    assert stat.czxid < zxid < go_on("import", "--after", new.data, old.data)[1] < 2 ** 53

    shutil.rmtree(lab.folder / "other")
    zabctl("export", "--after", new.data, lab.folder / "backup", lab.folder / "other")
    [other] = lab.folder.glob("other/version-2/*")
    assert int(other.suffix[1:], 16) > zxid
