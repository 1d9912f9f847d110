"""Release 0.1 itself, built from the repository's history, beside members of this release."""
import os

import pytest

import raw
from harness import BUILD, NOT_SERVING, ROOT, Ensemble, run

RELEASE = "32145d7d0ed47ca79fca4e2414a9175852dc3735"


@pytest.fixture(scope="module")
def old_zabd():
    source = BUILD / "release-0.1"
    if not (source / "build/zabd").exists():
        if run("git", "-C", ROOT, "cat-file", "-e", RELEASE).returncode != 0:
            pytest.skip("this checkout lacks the history back to release 0.1")
        source.mkdir(exist_ok=True)
        built = run("sh", "-ec", 'git -C "$0" archive "$1" | tar x; make CFLAGS=-O0 build/zabd',
                    ROOT, RELEASE, cwd=source, env={"PATH": os.environ["PATH"]})
        assert built.returncode == 0, built.stderr
    return source / "build/zabd"


def test_members_of_the_two_releases_refuse_each_other_and_lose_nothing(lab, dial, old_zabd):
    """The members are upgraded one at a time, so each release has the quorum in turn."""
    secret = lab.folder / "secret"
    secret.write_text("a secret of sixteen or more bytes\n")
    ensemble = lab.ensemble(f"peerSecretFile={secret}")
    first, second, third = ensemble.servers
    for server in ensemble.servers:
        server.command[0] = str(old_zabd)
    ensemble.start()
    paths = []

    def write(*servers):
        link = dial(Ensemble(servers).leader())
        paths.append(link.get(*raw.create("/written", flags=2))[0].decode())

    def upgrade(server):
        assert server.stop() == 0
        server.command[0] = str(BUILD / "zabd")
        server.start()

    write(first, second, third)
    upgrade(second)
    second.wait_for("it speaks version 1 of the peer protocol, not 2")
    for old in (first, third):
        old.wait_for("it speaks version 2 of the peer protocol, not 1")
    write(first, third)
    assert second.word("srvr") == NOT_SERVING
    upgrade(first)
    write(first, second)
    upgrade(third)
    write(first, second, third)
    for server in ensemble.servers:
        link = dial(server)
        link.ok(raw.SYNC, "/")
        for path in paths:
            link.ok(raw.EXISTS, path, False)
