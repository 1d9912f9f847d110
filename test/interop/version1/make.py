"""Made folder.tar.xz, backup and expected.json, which hold format version 1 as zabd 0.1.0 wrote it.

NEVER REGENERATE THEM. They stand for the data that users have, and every later release must open
them. A new format gets a folder of its own beside this one.

The folder is member 1's. Its snapshot, like the backup, holds /early and two voters. Its log adds
/late, and makes member 2 an observer. expected.json is what the running server answered.

It was run in test/interop as: python3 -m version1.make
"""
import json
import tarfile
import tempfile
from pathlib import Path

import raw
from harness import BUILD, HOST, Ensemble, Lab, free_port, run, wait_until
from raw import OPEN, Raw, create, long, multi, pack
from test_import import CONTAINER, EPHEMERAL, NULL, SEQUENTIAL, SUPER, TTL, dump

HERE = Path(__file__).parent


def describe(link):
    return {path: {"value": None if value is None else value.hex(), "stat": list(stat),
                   "acl": [[rights, scheme.decode(), who.decode()] for rights, scheme, who in acl]}
            for path, ([value, stat], [acl, _]) in dump(link).items()}


def populate(server, top):
    """Returns a session that stays open."""
    link, brief = Raw(server.port), Raw(server.port)
    link.handshake(timeout_ms=60000)
    brief.handshake()
    acl = [pack(31, "digest", raw.SUPER_DIGEST), pack(1, "ip", "10.0.0.0/8")]
    quota = f"/zookeeper/quota{top}"
    for request in [
            create(top), create(f"{top}/null", NULL),
            create(f"{top}/é", raw.sized(bytes(range(256)))),
            create(f"{top}/changed", "first"), (raw.SET_DATA, f"{top}/changed", "second", 0),
            (raw.CREATE, f"{top}/private", "secret", acl, 0),
            create(f"{top}/read-only"),
            (raw.SET_ACL, f"{top}/read-only", [pack(1, "world", "anyone")], 0),
            (raw.CREATE_CONTAINER, f"{top}/container", "", OPEN, CONTAINER),
            create(f"{top}/container/child"),
            (raw.CREATE_TTL, f"{top}/brief", "", OPEN, TTL, long(2000)),
            create(f"{top}/brief/child"),
            (raw.CREATE_TTL, f"{top}/lasting", "", OPEN, TTL, long((1 << 40) - 1)),
            create(f"{top}/queue"), *[create(f"{top}/queue/", flags=SEQUENTIAL)] * 3,
            multi((raw.CHECK, f"{top}/changed", 1), (raw.DELETE, f"{top}/queue/0000000002", 0)),
            create(f"{top}/ephemeral", "held", EPHEMERAL),
            create(quota), create(f"{quota}/zookeeper_limits", "count=100,bytes=-1"),
            create(f"{quota}/zookeeper_stats", "count=0,bytes=0")]:
        link.ok(*request)
    assert link.call(*create(top)).error
    brief.ok(*create(f"{top}/gone", flags=EPHEMERAL))
    brief.ok(raw.CLOSE_SESSION)
    return link


def make(lab, here, populate=populate):
    def zabctl(*words):
        ran = run(BUILD / "zabctl", "--server", one.address, *words, env={"ZABCTL_AUTH": raw.SUPER})
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    lines = [f"server.{n}={HOST}:{free_port()}" for n in (1, 2)]
    one, _ = Ensemble([lab.server(*lines, SUPER, "reconfigEnabled=true", number=n)
                       for n in (1, 2)]).start().servers
    links = {"/early": populate(one, "/early")}
    expected = {"backup": describe(links["/early"])}
    zabctl("backup", here / "backup")
    wait_until(lambda: list(one.data.glob("zab-snapshot.*.*")), "there is a snapshot")
    links["/late"] = populate(one, "/late")
    zabctl("members", "change", f"+{lines[1]}:observer")
    expected["folder"] = describe(links["/late"])
    expected["sessions"] = {top: [link.session.id, link.session.password.hex()]
                            for top, link in links.items()}
    assert one.stop() == 0
    with tarfile.open(here / "folder.tar.xz", "x:xz") as archive:
        for file in sorted(one.data.iterdir()):
            archive.add(file, file.name)
    (here / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    assert not (HERE / "backup").exists(), "these files must never be regenerated"
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        try:
            make(lab, HERE)
        finally:
            lab.close()
