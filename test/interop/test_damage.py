"""Damage is a hole: members heal from any sound copy, and the tools give back what is left."""
import json
import re
import shutil
import signal
import tarfile

import pytest

import damage
import raw
from damage import BLOCK, flip, rot, segments, snapshots
from harness import BUILD, HOST, Ensemble, free_port, run, wait_until
from test_disks import assert_hold, empty_the_folder, write_many
from test_words import metrics
from version1.make import HERE
from workload import read_tree

USAGE, UNREACHABLE, DAMAGED = 2, 6, 9
STOPS = pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["clean", "killed"])


def zabctl(*words, code=0):
    done = run(BUILD / "zabctl", *words)
    assert done.returncode == code, done
    return done


def write_each(link, count, prefix="w"):
    """One flush each. Returns the zxids by path, and each znode holds its path."""
    paths = [f"/{prefix}{n:04}" for n in range(1, count + 1)]
    return {path: link.ok(*raw.create(path, path)).zxid for path in paths}


def written(server, prefix="/w"):
    return sorted(path for path in read_tree(server) if path.startswith(prefix))


def salvaged(lab, server, *options):
    """A new server on what a salvage gives, and what that said."""
    new = lab.server()
    before = damage.contents(server.data)
    said = zabctl("salvage", "--yes", *options, server.data, new.data).stderr
    assert damage.contents(server.data) == before
    return Ensemble([new]).start().servers[0], said


def with_snapshots(lab, dial, count):
    """A server that has taken so many snapshots, and logged more since."""
    server = lab.standalone("snapSizeLimitInKb=200")
    link, zxids = dial(server), {}
    for _ in range(count):
        before = snapshots(server)[-1:]
        while snapshots(server)[-1:] == before:
            zxids |= write_each(link, 5, f"w{len(zxids):04}-")
    return server, zxids | write_each(link, 5, "wlast")


def test_rot_in_the_leaders_log_does_not_stop_it_feeding_an_empty_follower(lab, dial):
    ensemble = lab.ensemble().start()
    leader, follower = ensemble.leader(), ensemble.followers()[0]
    link = dial(leader)
    paths = list(write_each(link, 200))
    place = rot(leader, b"/w0100")
    link.ok(*raw.create("/ballast"))
    for _ in range(40):  # so that the record is no longer in memory
        link.ok(raw.SET_DATA, "/ballast", "x" * 1000000, -1)
    follower.stop()
    empty_the_folder(follower)
    follower.start()
    while not follower.mode():
        paths += write_each(link, 1, f"during{len(paths)}-")
    assert ensemble.leader() is leader and place in leader.output()
    assert_hold(ensemble.servers, paths)
    assert metrics(leader)["damage_found"] != "0"
    wait_until(lambda: place.split()[0] not in [file.name for file in segments(leader)],
               "the damaged segment is purged")
    assert leader.stop() == 0 and zabctl("verify", leader.data).stderr == ""


def test_the_scrub_finds_rot_that_nobody_has_read(lab, dial):
    server = lab.standalone("peerTimeout=50")
    paths = list(write_each(dial(server), 50))
    wait_until(lambda: metrics(server)["scrubs"] != "0", "a pass has ended")
    assert metrics(server)["damage_found"] == "0" != metrics(server)["scrubbed_bytes"]
    server.wait_for(rot(server, b"/w0025"))
    wait_until(lambda: snapshots(server), "there is a fresh snapshot")
    assert metrics(server)["damage_found"] == "1" and server.stop() == 0
    assert_hold(Ensemble([server]).start().servers, paths)


def rot_a_write(server, n):
    rot(server, b"/w%04d" % (20 + 30 * n))


def rot_a_header(server, n):
    flip(segments(server)[-1], 30)
    rot_a_write(server, n)


def lose_the_segments(server, _):
    for file in segments(server):
        file.unlink()


def cut_the_segment(server, n):
    with open(segments(server)[-1], "r+b") as file:
        file.truncate((30 + 20 * n) * BLOCK + 100)


def zero_the_end(server, _):
    damage.zero_the_end(server, 128 << 10)


def lose_the_state(server, _):
    for file in server.data.glob("zab-state.*"):
        file.unlink()


@STOPS
@pytest.mark.parametrize("harms", [
    [rot_a_write] * 2, [rot_a_write] * 3, [rot_a_header] * 3, [lose_the_segments, rot_a_write],
    [cut_the_segment, rot_a_write], [zero_the_end, rot_a_write], [lose_the_state, rot_a_write]],
    ids=lambda harms: "+".join(harm.__name__ for harm in harms))
def test_all_recover_while_each_record_has_a_sound_copy(lab, dial, harms, stop):
    ensemble = lab.ensemble().start()
    links = [dial(server) for server in ensemble.servers]
    paths = []
    for n in range(1, 101):  # each member has flushed a write before the next is sent
        paths.append(f"/w{n:04}")
        links[0].ok(*raw.create(paths[-1], paths[-1]))
        for link in links:
            link.ok(raw.SYNC, "/")
    for server in ensemble.servers:
        server.stop(stop)
    for n, (server, harm) in enumerate(zip(ensemble.servers, harms)):
        harm(server, n)
        zabctl("verify", server.data, code=DAMAGED)
    ensemble.start()
    assert_hold(ensemble.servers, paths + write_many(dial(ensemble.leader()), "later", 10))
    assert all(metrics(server)["damage_found"] != "0" for server in ensemble.servers[:len(harms)])
    for server in ensemble.servers:
        server.stop(stop)
    assert_hold(ensemble.start().servers, paths)


def test_members_wait_for_the_last_sound_copy_and_name_it(lab, dial):
    ensemble = lab.ensemble().start()
    *damaged, sound = ensemble.servers
    zxids = write_each(dial(sound), 100)
    assert_hold(ensemble.servers, zxids)
    for server in ensemble.servers:
        server.stop()
    places = [rot(server, b"/w0050") for server in damaged]
    for server in damaged:
        server.start().wait_for("waiting for a member that has a sound copy")
    status = ["--server", Ensemble(damaged).address, "status"]
    rows = json.loads(zabctl("--json", *status, code=UNREACHABLE).stdout)
    for row, place in zip(rows, places, strict=True):
        after, through = re.search(r"after zxid (\w+) through (\w+)", row["reason"]).groups()
        assert int(after, 16) < zxids["/w0050"] <= int(through, 16) and place in row["reason"]
    assert "not in a quorum: waiting for a member" in zabctl(*status, code=UNREACHABLE).stdout
    sound.start()
    ensemble.leader()
    assert_hold(ensemble.servers, zxids)
    assert any(metrics(server)["records_mended"] != "0" for server in damaged)


def truncate(file):
    file.write_bytes(file.read_bytes()[:100])


@STOPS
@pytest.mark.parametrize("which, harm", [
    (-1, lambda file: flip(file, 500)), (-1, lambda file: flip(file, 20)), (-1, truncate),
    (0, lambda file: flip(file, 500))], ids=["rot", "header", "truncated", "older"])
def test_a_standalone_server_does_without_one_snapshot(lab, dial, which, harm, stop):
    server, zxids = with_snapshots(lab, dial, 2)
    server.stop(stop)
    file = snapshots(server)[which]
    harm(file)
    assert f"{file.name} is damaged" in zabctl("verify", server.data).stderr
    assert written(salvaged(lab, server)[0]) == sorted(zxids)
    assert_hold(Ensemble([server]).start().servers, zxids)


@STOPS
def test_salvage_gives_back_990_of_1000_writes(lab, dial, stop):
    server = lab.standalone()
    zxids = write_each(dial(server), 1000)
    server.stop(stop)
    place = rot(server, b"/w0991")
    kept, lost, last = (hex(zxids[f"/w{n:04}"]) for n in (990, 991, 1000))
    hole = f"the records after {kept} through {lost}"
    assert server.start().wait() == 1 and place in server.output()
    said = zabctl("verify", server.data, code=DAMAGED).stderr
    assert place in said and hole in said

    lines = zabctl("print", server.data, code=DAMAGED).stdout.splitlines()
    at = lines.index(f"lost: {hole}")
    assert '"/w0990"' in lines[at - 1] and '"/w0992"' in lines[at + 1]
    assert ["(not applied)" in line for line in lines[at - 1:]] == [False] * 2 + [True] * 9

    warning = f"after {kept} through {last}, with 9 intact entries"
    assert warning in zabctl("salvage", server.data, lab.folder / "new", code=USAGE).stderr
    assert f"--until {kept}" in zabctl("salvage", "--yes", "--until", last, server.data,
                                       lab.folder / "new", code=DAMAGED).stderr
    assert not (lab.folder / "new").exists()
    new, said = salvaged(lab, server)
    assert warning in said and written(new) == list(zxids)[:990]
    assert dial(new).ok(*raw.create("/next")).zxid > int(last, 16)


def test_verify_names_every_hole_and_the_lost_end(lab, dial):
    server = lab.standalone()
    zxids = write_each(dial(server), 100)
    server.kill()
    places = [rot(server, text) for text in (b"/w0010", b"/w0020")]
    with open(segments(server)[-1], "r+b") as file:
        file.truncate(90 * BLOCK)
    said = zabctl("verify", server.data, code=DAMAGED).stderr
    assert all(text in said for text in (*places, hex(zxids["/w0020"]), "may be lost"))
    assert "lost: any records after" in zabctl("print", server.data, code=DAMAGED).stdout
    new, said = salvaged(lab, server)
    assert "nothing tells how far" in said and written(new) == list(zxids)[:9]


def test_zeros_at_the_end_of_the_log_are_noticed(lab, dial):
    server = lab.standalone()
    zxids = write_each(dial(server), 100)
    server.stop()
    damage.zero_the_end(server, 128 << 10)
    lost = f"through {zxids['/w0100']:#x} are lost"
    assert lost in zabctl("verify", server.data, code=DAMAGED).stderr
    for _ in range(2):
        assert server.start().wait() == 1 and lost in server.output()
    kept = written(salvaged(lab, server)[0])
    assert 68 <= len(kept) < 100 and kept == list(zxids)[:len(kept)]


def test_salvage_stops_before_an_entry_that_halts_the_machine(lab, dial):
    server = lab.standalone()
    zxids = write_each(dial(server), 20)
    server.stop()
    damage.spoil_request(server, b"/w0015")
    good, bad = hex(zxids["/w0014"]), hex(zxids["/w0015"])
    assert server.start().wait() == 1 and f"failed at zxid {bad}" in server.output()
    said = zabctl("salvage", "--yes", server.data, lab.folder / "new", code=DAMAGED).stderr
    assert f"{bad} halts the machine" in said and f"--until {good}" in said
    printed = zabctl("print", server.data, code=DAMAGED).stdout
    assert f"{bad} cannot be read" in printed and '"/w0020"' in printed
    assert written(salvaged(lab, server, "--until", good)[0]) == list(zxids)[:14]


def test_salvage_stops_inside_a_batch(lab, dial):
    server = lab.standalone()
    link = dial(server)
    paths = write_many(link, "w", 50)
    zxids = [link.get(raw.EXISTS, path, False)[0].czxid for path in paths]
    server.stop()
    log = b"".join(file.read_bytes() for file in segments(server))
    inside = [n for n, zxid in enumerate(zxids) if raw.long(zxid) not in log][-1]
    new, _ = salvaged(lab, server, "--until", zxids[inside])
    assert written(new) == sorted(paths[:inside + 1])


def test_salvage_goes_back_as_far_as_the_oldest_snapshot(lab, dial):
    server, zxids = with_snapshots(lab, dial, 1)
    for _ in range(3):  # each start begins a segment, and only whole ones are purged
        server.stop()
        Ensemble([server]).start()
        link, newest = dial(server), snapshots(server)[-1]
        while snapshots(server)[-1] == newest:
            zxids |= write_each(link, 5, f"w{len(zxids):04}+")
    wait_until(lambda: len(snapshots(server)) == 2, "the older ones are purged")
    server.stop()
    older, newest = (int(file.suffix[1:], 16) for file in snapshots(server))
    for until in (older, newest - 1):
        new, _ = salvaged(lab, server, "--until", until)
        assert written(new) == sorted(path for path in zxids if zxids[path] <= until)
    segments(server)[0].unlink()  # a spare, which would still lead from the start
    for until, cause in [(min(zxids.values()), "no intact snapshot"), (1 << 60, "has no entry"),
                         ((newest >> 32 << 32) - 1, "has no entry")]:
        assert cause in zabctl("salvage", "--yes", "--until", until, server.data,
                               lab.folder / "new", code=USAGE).stderr


def test_a_seed_is_founded_above_all_the_epochs_that_it_drops(lab, dial):
    server = lab.standalone()
    first = write_each(dial(server), 1)["/w0001"]
    for _ in range(17):
        server.stop()
        Ensemble([server]).start()
    last = dial(server).ok(*raw.create("/wdropped")).zxid
    server.stop()
    new = lab.server()
    zabctl("salvage", "--yes", "--until", first, server.data, new.data)
    seed = json.loads(zabctl("--json", "verify", new.data).stdout)
    assert seed["epoch"] == last >> 32  # the new ensemble begins above this, whatever its clock
    assert written(Ensemble([new]).start().servers[0]) == ["/w0001"]


def test_a_damaged_folder_of_version_1_is_salvaged(lab, dial):
    server = lab.server(*(f"server.{n}={HOST}:{free_port()}" for n in (1, 2)))
    with tarfile.open(HERE / "folder.tar.xz") as archive:
        for file in archive:
            (server.data / file.name).write_bytes(archive.extractfile(file).read())
    place = rot(server, b"/late/queue")
    assert place in zabctl("verify", server.data, code=DAMAGED).stderr
    link = dial(salvaged(lab, server)[0])
    assert [link.call(raw.EXISTS, f"/{top}/queue", False).error == 0
            for top in ("early", "late")] == [True, False]
    server.start().wait_for(place)
    assert not server.mode()


def put_back(server, copy):
    shutil.rmtree(server.data)
    shutil.copytree(copy, server.data)


def with_an_older_copy(lab, dial):
    """A and B have acknowledged writes that C lacks, and so does a copy of B's folder."""
    ensemble = lab.ensemble().start()
    a, b, c = ensemble.servers
    paths = write_many(dial(a), "shared", 50)
    assert_hold(ensemble.servers, paths)
    c.stop()
    b.stop()
    shutil.copytree(b.data, lab.folder / "copy")
    b.start()
    ensemble.leader()
    return ensemble, paths + write_many(dial(a), "missed", 50)


def test_a_running_peer_knows_an_older_copy(lab, dial):
    ensemble, paths = with_an_older_copy(lab, dial)
    a, b, c = ensemble.servers
    last = a.figure("Zxid")
    wait_until(lambda: f"Checkpoint: {last}\n" in (told := a.word("zabs")) and "Agreed: 1" in told,
               "A has had an advert since the writes")
    b.stop()
    put_back(b, lab.folder / "copy")
    b.start().wait_for("its folder is an older copy")
    c.start()
    ensemble.leader()
    assert_hold(ensemble.servers, paths)


@pytest.mark.parametrize("megabytes", [0, 200])
def test_where_nobody_could_know_the_conflict_is_reported(lab, dial, megabytes):
    ensemble, paths = with_an_older_copy(lab, dial)
    a, b, c = ensemble.servers
    a.stop()
    b.stop()
    put_back(b, lab.folder / "copy")
    link = dial(Ensemble([b, c]).start().leader())
    link.ok(*raw.create("/ballast"))
    for _ in range(megabytes):
        link.ok(raw.SET_DATA, "/ballast", "x" * 1000000, -1)
    for _ in range(2):
        earlier = len(a.output())
        assert a.start().wait() == 1 and "the histories conflict" in a.output()[earlier:]
    link.ok(*raw.create("/goes-on"))
    assert_hold([salvaged(lab, a)[0]], paths)
