"""Every procedure in docs/operations.md and repairs.md, with their own commands and settings."""
import json
import os
import re
import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from random import Random

import pytest

import checker
import damage
import manual
import raw
import workload
from faults import NoNamespace, SmallDisk
from harness import HOST, PATIENCE, ROOT, Ensemble, free_port, run, wait_until
from manual import SET_UP, Site, blocks

RESTART, UPGRADE, RAISE_LEVEL = blocks("Restarting and upgrading")
[AWAIT_SPARE] = blocks("Before stopping a member")
[HAND_OVER] = blocks("Handing over leadership")
OFFER_SECRET, SWITCH_SECRET = blocks("Changing the secret")
JOIN, CHANGES, SAVE_LIST, RETIRE, NEW_LIST = blocks("Changing members")
[DIAGNOSE] = blocks("Damaged files")
WHAT_IS_LACKING, VERIFY = DIAGNOSE.splitlines()
[DROP_COPY] = blocks("An older copy of a folder")
[LIST_WRITES] = blocks("A conflict of histories")
[AWAIT_AGREEMENT] = blocks("Divergence")
[NEW_DISK] = blocks("A dead disk")
[MADE_ROOM] = blocks("A full disk")
[BACK_UP] = blocks("Backup")
SET_ASIDE, RESTORE, FOUND = blocks("Restore")
WHO_IS_MISSING, ASK_SURVIVOR, SALVAGE, SALVAGE_UNTIL = blocks("A lost quorum")
SIZING = (ROOT / "docs/sizing.md").read_text()
[SIZES] = manual.blocks_in(SIZING)
ADD, REMOVE, REPLACE, ALTER = CHANGES.splitlines()
UNAUTHORISED, NO_QUORUM, DAMAGED = 5, 6, 9
EPHEMERAL, SEQUENTIAL = 1, 2
BRISK = "peerTimeout=400"  # for the tests that wait out ten of them


@pytest.fixture
def site(lab):
    return Site(lab)


@contextmanager
def threads(*functions):
    stop = threading.Event()
    with ThreadPoolExecutor(len(functions)) as pool:
        running = [pool.submit(function, stop) for function in functions]
        try:
            yield
        finally:
            stop.set()
    for future in running:
        future.result()


class Load:
    """Clients that roam over the present members, and the check of all that they were told."""

    def __init__(self, site):
        self.site = site
        self.clients = [workload.Mixer(f"c{n}", site.servers, Random(n)) for n in range(4)]
        workload.prepare(site.leader())

    def acknowledged(self):
        return [op for client in self.clients for op in client.ops[:]
                if op.token and op.outcome == checker.OK]

    def advance(self):
        wanted = len(self.acknowledged()) + 20
        wait_until(lambda: len(self.acknowledged()) >= wanted, "more writes are acknowledged")

    @contextmanager
    def running(self):
        with threads(*(client.run for client in self.clients)):
            self.advance()
            yield self
            self.advance()

        def agreed():  # a write whose client gave up may still be on its way
            history = workload.gather(self.clients, self.site.servers)
            return len(set(history.trees)) == 1 and history
        self.history = wait_until(agreed, "the members have equal trees")
        assert checker.violations(self.history) == []


@contextmanager
def no_write_fails(hosts):
    """Keeps writes open on one connection to each host. Any error or disconnection fails."""
    counts = dict.fromkeys(hosts, 0)

    def writer(host):
        def write(stop):
            with closing(raw.Raw(host.port)) as link:
                link.handshake()
                path = link.get(*raw.create("/writer", flags=SEQUENTIAL))[0].decode()
                while not stop.is_set():
                    [stat] = link.get(raw.SET_DATA, path, "", counts[host])
                    counts[host] += 1
                    assert stat.version == counts[host]
        return write

    def advance():
        before = dict(counts)
        wait_until(lambda: all(counts[host] > before[host] + 2 for host in hosts), "all write")

    with threads(*map(writer, hosts)):
        advance()
        yield
        advance()


def rolling_restart(site):
    """The leader is among those restarted, since it goes first."""
    for host in [site.leader(), *site.followers()]:
        before = host.child.pid
        with no_write_fails([other for other in site.servers if other is not host]):
            host.sh(AWAIT_SPARE + RESTART)
        assert host.child.pid != before and host.mode()


def start_joiner(site, number, role=""):
    host = site.host(number)
    host.copy_etc(site.servers[0])
    host.sh(JOIN, LINE=host.line(role))
    host.sh(SET_UP)
    return host


def roles(host):
    listed = json.loads(host.sh("ctl --json members"))["members"]
    return {member["id"]: member["role"] for member in listed}


def change(site, script, joins=None, leaves=None, role="", line=None):
    """Steps 2 to 4."""
    site.leader().sh(script, LINE=joins.line(role) if joins else line, OLD=leaves and leaves.id)
    site.servers += [joins] if joins else []
    if leaves:
        site.servers.remove(leaves)
    site.on_each(SAVE_LIST)
    if leaves:
        leaves.sh(RETIRE)
        assert not leaves.running()
    assert set(roles(site.servers[0])) == {host.id for host in site.servers}


def token(link):
    """What a lock would give: the czxid of a new znode."""
    return link.get(raw.CREATE2, "/token", "", raw.OPEN, SEQUENTIAL)[1].czxid


def exists(link, path):
    link.ok(raw.SYNC, "/")
    return link.call(raw.EXISTS, path, False).error == 0


def test_every_block_of_the_page_is_used():
    source = Path(__file__).read_text() + Path(manual.__file__).read_text()
    source += Path(__file__).with_name("test_slow_levels.py").read_text()
    names = re.findall(r"\w+", " ".join(re.findall(r"^(\S.*) = blocks\(", source, re.M)))
    assert len(names) == len(manual.blocks_in(manual.PAGE))
    assert [name for name in names if len(re.findall(rf"\b{name}\b", source)) < 2] == []


def test_the_library_calls_that_the_page_names_exist():
    headers = "".join(path.read_text() for path in ROOT.glob("include/zab/*.h"))
    named = re.findall(r"`(\w+)`", " ".join(re.findall(r"Library: (.*)", manual.PAGE + SIZING)))
    assert named and set(named) <= set(re.findall(r"\w+", headers))


def test_three_hosts_from_scratch(site):
    a = site.servers[0]
    verdict = run("systemd-analyze", "verify", "--man=no", a.unit)
    assert verdict.returncode == 0 and "zabd.service" not in verdict.stderr, verdict.stderr
    assert roles(a) == dict.fromkeys((1, 2, 3), "participant")
    a.sh("ctl create /hello world")
    assert [host.sh("ctl get /hello") for host in site.servers] == ["world"] * 3
    assert [(a.etc / name).stat().st_mode & 0o077 for name in ("secret", "super")] == [0, 0]
    assert not re.search("warning|error", a.sh("zabd --check /etc/zabd/zoo.cfg"))


def test_an_upgrade_and_hand_overs_fail_no_write_on_the_other_members(site):
    with Load(site).running():
        site.on_each(UPGRADE)
        rolling_restart(site)
        for host in site.servers:
            assert os.readlink(f"/proc/{host.child.pid}/exe") == str(host.bin / "zabd")
        with no_write_fails(site.servers):
            for host in [*site.followers(), site.leader()]:
                host.sh(HAND_OVER)
                assert site.leader() is host


def test_the_secret_changes_while_serving(site):
    a = site.servers[0]
    old = (a.etc / "secret").read_text()
    for host in site.servers:
        (host.etc / "secret.new").write_text("the second secret of this test\n")
    with Load(site).running():
        for step in (OFFER_SECRET, SWITCH_SECRET):
            site.on_each(step)
            rolling_restart(site)
    (a.etc / "secret").write_text(old)
    a.sh("systemctl restart zabd")
    wait_until(lambda: any("different secret" in host.output() for host in site.servers),
               "the old secret is refused")
    assert not a.mode()


def test_growing_to_five_and_replacing_every_founder_loses_nothing(site):
    founders = list(site.servers)
    with Load(site).running() as load:
        for number in (4, 5):
            change(site, ADD, joins=start_joiner(site, number))
            load.advance()
        a = founders[0]
        a.stop()
        saved = (a.etc / "members").read_text()
        (a.etc / "members").write_text(f"{a.line()}\n{founders[1].line()}\n")
        assert a.start().wait() == 1 and "outgrown this member's list" in a.output()
        (a.etc / "members").write_text(saved)
        a.start()
        for number, founder in enumerate(founders, 6):
            site.settle()
            (founder if founder.id != 2 else site.host(5)).sh(HAND_OVER)
            assert (site.leader() is founder) == (founder.id != 2)
            change(site, REPLACE, joins=start_joiner(site, number), leaves=founder)
            load.advance()
    assert roles(site.host(8)) == dict.fromkeys(range(4, 9), "participant")

    for host in site.servers:
        host.kill()
    site.start()
    assert checker.violations(workload.gather(load.clients, site.servers)) == []


def test_members_are_promoted_demoted_moved_and_removed(site):
    with Load(site).running() as load:
        d = start_joiner(site, 4, ":observer")
        change(site, ADD, joins=d, role=":observer")
        wait_until(lambda: d.mode() == "observer", "it observes")
        change(site, ALTER, line=d.line())
        wait_until(lambda: d.mode() in ("follower", "leader"), "it votes")
        first = site.leader()
        change(site, ALTER, line=first.line(":observer"))
        wait_until(lambda: first.mode() == "observer", "the leader is demoted")
        load.advance()

        d.peer_port = free_port()
        d.sh(NEW_LIST, LIST="\n".join(host.line(":observer" * (host is first))
                                      for host in site.servers))
        socket.create_connection((HOST, d.peer_port), PATIENCE).close()
        change(site, REMOVE, leaves=first)
        load.advance()
        change(site, REMOVE, leaves=site.leader())
        site.settle()


def test_every_address_follows_the_lists(site):
    a, d = site.servers[0], start_joiner(site, 4, ":observer")
    change(site, ADD, joins=d, role=":observer")
    site.settle()
    a.peer_port, d.peer_port = free_port(), free_port()
    for host in site.servers:
        host.stop()
        (host.etc / "members").write_text("".join(
            other.line(":observer" * (other is d)) + "\n" for other in site.servers))
    site.start()
    wait_until(lambda: d.line(":observer") in a.sh("ctl members"), "the observer has moved")
    assert f":{a.peer_port}:" in a.sh("ctl members")


def test_without_reconfig_the_lines_rule_and_nothing_is_lost(lab):
    site = Site(lab, "reconfigEnabled=false")
    with Load(site).running() as load:
        joiners = [start_joiner(site, number) for number in (4, 5)]
        for wanted in ([*site.servers, *joiners], [site.host(3), *joiners]):
            lines = "\n".join(host.line() for host in wanted)
            for host in sorted(wanted, key=lambda host: host in site.servers):
                serves = host in site.servers
                host.sh(NEW_LIST if serves else NEW_LIST.split("until")[0], LIST=lines)
            wait_until(lambda: set(roles(wanted[0])) == {host.id for host in wanted},
                       "the members follow")
            leavers = [host for host in site.servers if host not in wanted]
            site.servers[:] = wanted
            for host in leavers:
                host.sh(RETIRE)
            site.settle()
            load.advance()


def test_the_lines_shrink_the_ensemble_to_one(lab):
    site = Site(lab, "reconfigEnabled=false")
    a = site.servers[0]
    needs = re.search(r"A list of one line also needs (.*) in `zoo.cfg`", manual.PAGE)[1]
    with open(a.config, "a") as config:
        config.writelines(f"{line}\n" for line in re.findall(r"`(.*?)`", needs))
    a.sh(NEW_LIST, LIST=a.line())
    wait_until(lambda: a.metric("zab_voters") == 1, "the members follow")
    for host in site.servers[1:]:
        host.sh(RETIRE)
    a.sh("systemctl restart zabd; settle; ctl create /served")


def test_changes_that_endanger_the_quorum_are_refused_with_the_reason(lab):
    site = Site(lab, BRISK)
    leader, (alive, dead) = site.leader(), site.followers()
    before = leader.sh("ctl members")
    absent = site.host(4)
    assert "member 4 did not come" in leader.sh(ADD, NO_QUORUM, LINE=absent.line())
    moves = " ".join(f"'+server.{host.id}={HOST}:{free_port()}'" for host in (alive, dead))
    assert "present addresses" in leader.sh(f"ctl members change {moves}", NO_QUORUM)
    leader.sh(f"zabctl --server {leader.address} members remove {dead.id}", UNAUTHORISED)

    dead.kill()
    wait_until(lambda: site.leader().metric("zab_synced_voters") == 1, "the leader misses it")
    d = start_joiner(site, 4)
    for script in (REMOVE, ADD, HAND_OVER):
        refusal = leader.sh(script, NO_QUORUM, OLD=alive.id, LINE=d.line(), ID=dead.id)
        assert f"member {dead.id} is not in reach" in refusal
    assert leader.sh("ctl members") == before
    change(site, REPLACE, joins=d, leaves=dead)
    site.settle()


def test_a_new_disk_votes_once_it_has_heard_every_voter(lab):
    site = Site(lab, BRISK)
    for number in (4, 5):
        change(site, ADD, joins=start_joiner(site, number))
    with Load(site).running() as load:
        wiped = site.leader()
        wiped.kill()
        shutil.rmtree(wiped.data)
        load.advance()
        wiped.sh(NEW_DISK)
        wait_until(lambda: wiped.metric("zab_votes") == 1, "it votes")

        site.settle()
        wiped, away = site.followers()[:2]
        away.kill()
        wiped.kill()
        shutil.rmtree(wiped.data)
        start, wait = NEW_DISK.split("until")
        wiped.sh(start)
        wait_until(wiped.mode, "it serves")
        load.advance()
        assert (wiped.metric("zab_votes"), wiped.metric("zab_recovering")) == (0, 1)
        change(site, REMOVE, leaves=away)
        wiped.sh("until" + wait)
        wait_until(lambda: wiped.metric("zab_votes") == 1, "it votes")


def create_on_all(site, dial, *paths):
    link = dial(site.leader())
    for path in paths:
        link.ok(*raw.create(path, f"value of {path}"))
        assert all(exists(dial(host), path) for host in site.servers if host.running())


@pytest.mark.parametrize("cause", ["hole", "entry"])
def test_what_stops_every_member_is_salvaged(site, dial, cause):
    a = site.servers[0]
    create_on_all(site, dial, "/kept", "/bad", "/after")
    for host in site.servers:
        host.stop()
        (damage.rot if cause == "hole" else damage.spoil_request)(host, b"/bad")
    said = a.sh(VERIFY, DAMAGED)
    for host in site.servers:
        host.start()
    if cause == "hole":
        assert "is damaged at offset" in said
        wait_until(lambda: a.sh(WHAT_IS_LACKING, NO_QUORUM).count("a sound copy of") == 3,
                   "all name the hole")
    else:
        wait_until(lambda: not a.running(), "it halts")
        for host in site.servers:
            host.kill()
    site.on_each(SET_ASIDE)
    if cause == "hole":
        assert "intact entries" in a.sh(ASK_SURVIVOR, 2)
        a.sh(SALVAGE)
    else:
        a.sh(SALVAGE_UNTIL, ZXID=re.search(r"--until (\w+)", a.sh(ASK_SURVIVOR, DAMAGED))[1])
    site.on_each(FOUND)
    site.settle()
    assert [exists(dial(a), path) for path in ("/kept", "/bad", "/after")] == [True, False, False]


@pytest.mark.parametrize("keeps", ["the ensemble's", "this member's"])
def test_a_conflict_of_histories_is_settled_either_way(site, lab, dial, keeps):
    a, b, c = site.servers
    create_on_all(site, dial, "/shared")
    c.stop()
    b.stop()
    shutil.copytree(b.data, lab.folder / "copy")
    b.start()
    create_on_all(site, dial, "/first")
    a.stop()
    b.stop()
    shutil.rmtree(b.data)
    shutil.copytree(lab.folder / "copy", b.data)
    Ensemble([b, c]).start()
    create_on_all(site, dial, "/second")
    assert a.start().wait() == 1 and "the histories conflict" in a.output()
    assert '"value of /first"' in a.sh(LIST_WRITES)
    if keeps == "the ensemble's":
        a.sh(DROP_COPY + NEW_DISK)
    else:
        site.on_each(SET_ASIDE)
        a.sh(SALVAGE)
        site.on_each(FOUND)
    site.settle()
    for link in map(dial, site.servers):
        assert [exists(link, path) for path in ("/shared", "/first", "/second")] == [
            True, keeps == "this member's", keeps == "the ensemble's"]


def test_a_member_that_diverges_repairs_itself(site, dial):
    create_on_all(site, dial, "/a")
    wrong = site.followers()[0]
    wrong.stop()
    damage.mislog(*damage.locate(wrong, b"value of /a"), b"VALUE")
    assert "VALUE of /a" in wrong.sh(LIST_WRITES)
    wrong.start().wait_for("differs from a quorum's")
    wrong.sh(AWAIT_AGREEMENT)
    assert [host.metric("zab_divergences_total") for host in site.servers] == [
        host is wrong for host in site.servers]
    for _ in range(2):
        assert dial(wrong).get(raw.GET_DATA, "/a", False)[0] == b"value of /a"
        wrong.sh("systemctl restart zabd; settle")


def test_a_full_disk_stops_a_member_only_once_its_reserve_is_gone(site, lab, dial):
    full = site.followers()[0]
    full.stop()
    try:
        disk = SmallDisk(lab, full)
    except NoNamespace as refusal:
        pytest.skip(f"no user namespaces: {refusal}")
    full.sh("systemctl restart zabd; settle")
    full.sh(HAND_OVER)
    link = dial(site.followers()[0])
    link.ok(*raw.create("/large", "x" * 500000))
    with Load(site).running():
        disk.fill()
        full.sh("systemctl restart zabd; settle")
        link.ok(raw.SET_DATA, "/large", "y" * 500000, -1)
        assert full.mode()

        def has_halted():
            disk.exhaust()
            link.call(raw.SET_DATA, "/large", "x" * 500000, -1)
            return not full.running()
        wait_until(has_halted, "it runs out of room")
        assert full.wait() == 1 and "No space left on device" in full.output()
        disk.exhaust()
        assert full.start().wait() == 1
        disk.make_room()
        full.sh(MADE_ROOM)


def test_a_backup_under_load_is_one_point_in_history_and_restores(site, lab, dial):
    a, b, c = site.servers
    backup = lab.folder / "backup"
    holder = dial(a)
    holder.ok(*raw.create("/held", flags=EPHEMERAL))
    for n in range(8):  # so that the backup comes in many pieces
        holder.ok(*raw.create(f"/ballast{n}", "x" * 500000))
    with Load(site).running() as load:
        for credential in ("", "ZABCTL_AUTH=super:guess"):
            assert "only the super user" in a.sh(
                f"{credential} zabctl --server {a.address} backup {backup}", UNAUTHORISED)
        assert not list(lab.folder.glob("backup*"))
        before = load.acknowledged()
        zxid = int(re.search(r"last\W+(0x\w+)", b.sh(BACK_UP, BACKUP=backup))[1], 16)
    assert holder.session.password in backup.read_bytes()
    for host in (*site.followers(), site.leader()):  # epochs of which the backup knows nothing
        host.sh(HAND_OVER)
    late = dial(site.leader())
    number, last = late.get(*raw.create(f"{workload.JOURNAL}/", flags=SEQUENTIAL)), token(late)

    with open(c.config, "a") as config:
        config.write("joinEnsemble=true\n")
    site.on_each(SET_ASIDE)
    c.sh(RESTORE, BACKUP=backup)
    site.on_each(FOUND)
    site.settle()

    restored = workload.gather(load.clients, site.servers)
    assert restored.journal == [entry for entry in load.history.journal if entry.zxid <= zxid]
    assert len(before) <= len(restored.journal) < len(load.history.journal)
    assert max(op.zxid for op in before) <= zxid and len(set(restored.trees)) == 1
    writes = {op.token: op for op in restored.ops}
    assert list(checker.replay(restored, writes, checker.Model(restored.registers))) == []

    link = dial(a, session=holder.session, last_zxid=last)
    assert link.session == holder.session and exists(link, "/held")
    assert dial(a, session=late.session).session == raw.NO_SESSION
    assert last < token(link) < 2 ** 53
    assert link.get(*raw.create(f"{workload.JOURNAL}/", flags=SEQUENTIAL)) < number
    assert abs(a.metric("zab_epoch") - (time.time() - 1704067200) / 900) < 3


def test_tokens_rise_through_two_restores_in_quick_succession(site, lab, dial):
    site.servers[0].sh(BACK_UP, BACKUP=lab.folder / "backup")
    tokens = [token(dial(site.leader()))]
    for seeded in site.servers[:2]:
        site.on_each(SET_ASIDE)
        seeded.sh(RESTORE, BACKUP=lab.folder / "backup")
        site.on_each(FOUND)
        site.settle()
        tokens += [token(dial(host, last_zxid=tokens[-1])) for host in site.servers]
    assert sorted(set(map(float, tokens))) == tokens


def test_tokens_rise_though_one_old_folder_is_far_behind(site, lab, dial):
    a, b, c = site.servers
    backup = lab.folder / "backup"
    a.sh(BACK_UP, BACKUP=backup)
    site.on_each(SET_ASIDE)
    a.sh(f"zabctl restore --after {1000000 << 32} {backup} /var/lib/zabd/data")
    site.on_each(FOUND)
    site.settle()
    last = token(dial(a))
    site.on_each(SET_ASIDE)
    for host in a, c:
        host.sh("cd /var/lib/zabd; rm -r old; mv old.~1~ old")
    for host in site.servers:
        host.sh(RESTORE, BACKUP=backup)
    site.on_each(FOUND)
    site.settle()
    assert last < token(dial(c)) < 2 ** 53


def test_the_hazards_of_seeds_are_as_the_page_says(site, lab, dial):
    a, b, c = site.servers
    a.sh("ctl create /precious")
    a.sh(BACK_UP, BACKUP=lab.folder / "backup")
    site.on_each(SET_ASIDE)
    c.sh(RESTORE, BACKUP=lab.folder / "backup")
    members = (c.etc / "members").read_text()
    (c.etc / "members").write_text(members.replace(c.line(), c.line(":observer")))
    assert c.start().wait() == 1 and "start it with an empty folder" in c.output()
    (c.etc / "members").write_text(members)

    for host in (a, b):
        host.sh("echo foundWithMajority=true >>/etc/zabd/zoo.cfg\n" + FOUND)
    site.leader()
    c.sh(FOUND + "settle")
    assert "discarding the seed" in c.output() and not exists(dial(c), "/precious")


def test_salvage_keeps_what_the_survivor_had_and_tokens_keep_growing(site, dial):
    survivor = site.followers()[0]
    gone = [host for host in site.servers if host is not survivor]
    with Load(site).running() as load:
        pass
    dial(survivor).ok(*raw.create("/kept"))
    survivor.kill()
    for host in gone * 2:
        site.leader().sh(HAND_OVER, ID=host.id)
    link = dial(gone[0])
    link.ok(*raw.create("/lost"))
    last = token(link)
    for host in gone:
        host.kill()
    survivor.start()
    missing = ", ".join(str(host.id) for host in gone)
    wait_until(lambda: missing in survivor.sh(WHO_IS_MISSING.strip() + " || :"), "it names them")

    site.servers[:] = [survivor, site.host(4), site.host(5)]
    for host in site.servers[1:]:
        host.copy_etc(survivor)
    for host in site.servers:
        (host.etc / "members").write_text("".join(f"{each.line()}\n" for each in site.servers))
    for host in site.servers[1:]:
        host.sh(SET_UP[:SET_UP.index("systemctl")])
    site.on_each(SET_ASIDE)
    assert "will be lost, even if they were acknowledged" in survivor.sh(ASK_SURVIVOR, 2)
    assert os.listdir(survivor.data) == ["myid"]
    survivor.sh(SALVAGE)
    site.on_each(FOUND)
    site.settle()

    assert checker.violations(workload.gather(load.clients, site.servers)) == []
    link = dial(site.host(5), last_zxid=last)
    assert exists(link, "/kept") and not exists(link, "/lost")
    assert token(link) > last


def test_memory_stays_within_the_rule_for_sizing(site, dial):
    def resident(host):
        status = Path(f"/proc/{host.child.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10

    per_znode, base = map(int, re.search(r"(\d+) bytes for each znode.*? plus (\d+) MiB",
                                         SIZING, re.S).groups())
    link = dial(site.leader())
    many = raw.multi(*[raw.create("/znode", "v" * 100, SEQUENTIAL)] * 5000)
    for _ in range(60):
        link.ok(*many)
    for host in site.servers:
        dial(host).ok(raw.SYNC, "/")
        sizes = dict(line.split() for line in host.sh(SIZES).splitlines())
        assert len(sizes) == 3 and int(sizes["zab_znodes"]) > 300000
        tree = int(sizes["zab_znodes"]) * per_znode + int(sizes["zab_tree_bytes"])
        print(sizes, resident(host))
        assert tree / 2 < resident(host) < tree + (base << 20)
