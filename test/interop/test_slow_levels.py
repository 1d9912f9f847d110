"""A rolling upgrade by docs/operations.md, to the made-up release of next_level.c and back."""
import json
import re
import shutil

import raw
import test_operations as page
from harness import BUILD, run, wait_until
from manual import Site
from test_import import SUPER
from test_operations import Load, change, no_write_fails, start_joiner

NEXT = BUILD / "test/next"
USAGE, UNAUTHORISED, NO_QUORUM, UNSUPPORTED = 2, 5, 6, 8


def install(host, release):
    (host.root / "build").unlink()
    (host.root / "build").symlink_to(release)
    host.sh(page.UPGRADE)


def roll(site, hosts, release):
    for host in hosts:
        install(host, release)
        with no_write_fails([other for other in site.servers if other is not host]):
            host.sh(page.RESTART)


def await_levels(site, level, possible):
    wait_until(lambda: all((host.metric("zab_level"), host.metric("zab_possible_level")) ==
                           (level, possible) for host in site.servers), "all show the levels")
    shown = json.loads(site.servers[0].sh("ctl --json level"))
    assert shown == {"level": level, "possible": possible}


def await_snapshots(site):
    """So that the next start of each member is from one that its present release wrote."""
    def taken():
        return [host.metric("zab_snapshots_taken_total") for host in site.servers]
    before = taken()
    wait_until(lambda: all(new > old + 1 for new, old in zip(taken(), before)), "all have saved")


def offline(release, *words, code=0):
    done = run(release / "zabctl", "--json", *words)
    assert done.returncode == code, done
    return done.stderr if code else json.loads(done.stdout)


def test_an_upgrade_rolls_forward_and_back_until_the_level_is_raised(lab):
    site = Site(lab, "snapSizeLimitInKb=64")
    observer = start_joiner(site, 4, ":observer")
    change(site, page.ADD, joins=observer, role=":observer")
    site.settle()
    a, b, c = voters = site.servers[:3]
    before, after = lab.folder / "before", lab.folder / "after"
    with Load(site).running() as load:
        roll(site, site.servers, NEXT)
        await_levels(site, 2, 3)
        assert "the level is 2, and can rise to 3\n" in a.sh("settle")
        await_snapshots(site)
        a.sh(page.BACK_UP, BACKUP=before)
        roll(site, site.servers, BUILD)
        await_levels(site, 2, 2)
        assert "level" not in a.sh("settle")

        roll(site, voters, NEXT)
        assert ("the level is 2; the highest of each release is 3 on member 1, 3 on member 2, "
                "3 on member 3, 2 on member 4\n") in a.sh("settle")
        rows = json.loads(a.sh("ctl --json status 2>/dev/null || :"))
        assert [(row["level"], row["possible_level"], row["highest_level"]) for row in rows] == [
            (2, 2, 3)] * 3 + [(2, 2, 2)]
        assert "release of member 4 does not" in a.sh(page.RAISE_LEVEL, UNSUPPORTED, LEVEL=3)
        roll(site, [observer], NEXT)
        observer.stop()
        wait_until(lambda: site.leader().metric("zab_possible_level") == 2, "it is missed")
        assert "member 4 is not in reach" in a.sh(page.RAISE_LEVEL, NO_QUORUM, LEVEL=3)
        observer.start()
        site.settle()
        await_levels(site, 2, 3)
        a.sh(f"zabctl --server {a.address} level 3", UNAUTHORISED)
        for level, code in ("x", USAGE), ("", USAGE), (0, USAGE), (1, USAGE), (259, UNSUPPORTED):
            a.sh(page.RAISE_LEVEL, code, LEVEL=level)
        with no_write_fails(site.servers):
            assert [host.sh(page.RAISE_LEVEL, LEVEL=3) for host in (a, b)] == [
                "level: 3\npossible: 3\n"] * 2
        await_levels(site, 3, 3)
        assert "never falls" in a.sh(page.RAISE_LEVEL, USAGE, LEVEL=2)
        await_snapshots(site)
        a.sh(page.BACK_UP, BACKUP=after)

        # It is too late to go back, with the folder or without.
        c.stop()
        install(c, BUILD)
        held = offline(NEXT, "verify", c.data)
        assert c.start().wait() == 1 and "the stored data is at level 3" in c.output()
        assert offline(NEXT, "verify", c.data) == held
        assert "is at level 3" in offline(BUILD, "verify", c.data, code=UNSUPPORTED)
        shutil.rmtree(c.data)
        c.sh(page.NEW_DISK.split("until")[0])
        for host in site.servers:
            host.wait_for("member 3 is refused: its release speaks levels 2 to 2")
        load.advance()
        assert c.running() and not c.mode()
        assert "does not speak the ensemble's level" in c.sh("curl -s 127.0.0.1:7000/readyz")
        install(c, NEXT)
        c.sh("systemctl restart zabd; settle")
    assert not any(re.search("halt|differs|malformed", host.output()) for host in site.servers)
    assert [offline(NEXT, "verify", backup)["level"] for backup in (before, after)] == [2, 3]
    assert offline(BUILD, "verify", before)["level"] == 2
    assert "is at level 3" in offline(BUILD, "restore", after, lab.folder / "no", code=UNSUPPORTED)


def test_a_seed_keeps_its_level_and_a_salvage_undoes_a_raise(lab):
    def serve(release, *seeding):
        server = lab.server(SUPER)
        server.command[0] = str(release / "zabd")
        if seeding:
            offline(release, *seeding, server.data)
        wait_until(server.start().mode, "it serves")
        return server

    def ctl(server, *words):
        return offline(NEXT, "--server", server.address, "--auth-file", credential, *words)

    credential = lab.folder / "super"
    credential.write_text(raw.SUPER)
    credential.chmod(0o600)
    assert ctl(serve(NEXT), "level") == {"level": 3, "possible": 3}
    ctl(serve(BUILD), "backup", lab.folder / "backup")
    server = serve(NEXT, "restore", lab.folder / "backup")
    assert ctl(server, "level") == {"level": 2, "possible": 3}
    ctl(server, "create", "/kept")
    ctl(server, "level", 3)
    server.stop()
    assert ctl(serve(NEXT, "salvage", "--yes", server.data), "level")["level"] == 3

    log = run(NEXT / "zabctl", "print", "--log", server.data).stdout
    until = re.search(r"^(\w+) .*\n.*at level 3", log, re.M)[1]
    old = serve(BUILD, "salvage", "--yes", "--until", until, server.data)
    assert ctl(old, "level")["level"] == 2 and ctl(old, "stat", "/kept")
