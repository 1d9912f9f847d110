"""What status, the probes and the log say when the ensemble is not well."""
import re
import shutil
import signal
import time
from contextlib import suppress

import pytest

import raw
from faults import HUNG, Network, machines
from harness import HOST, Ensemble, free_port, wait_until
from test_metrics import add_port, get, scrape
from test_zabctl import ADMIN, DEGRADED, SUPER, USAGE, Ctl

EPHEMERAL = 1


def make(lab, voters, *settings, observers=0):
    """Servers with metrics, whose lines name their client ports; not started yet."""
    made = [add_port(lab.server(*settings, number=n + 1)) for n in range(voters + observers)]
    lines = [f"server.{n}={HOST}:{free_port()}:{free_port()}{':observer' * (n > voters)};"
             f"{one.address}\n" for n, one in enumerate(made, 1)]
    for number, one in enumerate(made, 1):
        one.id = number
        one.config.write_text(one.config.read_text() + "".join(lines))
    return Ensemble(made)


def probes(servers, path):
    return [get(server, path)[0] for server in servers]


def await_spare(servers, spare):
    wait_until(lambda: all(scrape(server)["spare_voters"] == spare for server in servers),
               f"all see {spare} to spare")


def test_five_voters_with_one_down_and_one_emptied_can_spare_none(lab):
    ensemble = make(lab, 5, observers=1).start()
    *sound, emptied, down, observer = ensemble.servers
    ctl = Ctl(sound[0])
    await_spare(ensemble.servers, 2)
    assert ctl("status")[-1] == "5 of 5 voters count; the ensemble can take 2 more failures"

    down.kill()
    await_spare([*sound, emptied, observer], 1)
    assert ctl("status", code=DEGRADED)[-1] == (
        "4 of 5 voters count (not 5); the ensemble can take 1 more failure")
    assert probes([*sound, emptied], "/stopz") == [200] * 4
    ctl("may-stop", emptied.id)
    emptied.kill()
    shutil.rmtree(emptied.data)
    emptied.data.mkdir()
    (emptied.data / "myid").write_text(str(emptied.id))
    wait_until(emptied.start().mode, "it serves")
    ensemble.leader()
    await_spare([*sound, emptied, observer], 0)

    rows = ctl.json("status", code=DEGRADED)
    assert [(row["votes"], row["health"].split(":")[0]) for row in rows] == [
        *[(True, "ok")] * 3, (False, "recovering"), (False, "unreachable"), (False, "ok")]
    assert {row["spare_voters"] for row in rows} == {0}
    assert probes([*sound, emptied, observer], "/readyz") == [200, 200, 200, 503, 200]
    assert get(emptied, "/readyz")[1] == "following: it is still recovering its data\n"
    assert probes([*sound, emptied, observer], "/stopz") == [503, 503, 503, 200, 200]
    assert get(sound[1], "/stopz")[1] == "the ensemble can spare no voter; missing: 4, 5\n"
    assert "member 1 may not stop: 3 of 5 voters count (not 4, 5)" in ctl.fails(
        DEGRADED, "may-stop")
    assert ctl.json("may-stop", 2, code=DEGRADED) == {"id": 2, "may_stop": False}
    assert ctl.json("may-stop", observer.id) == {"id": 6, "may_stop": True}
    Ctl(emptied)("may-stop")
    assert ctl.json("may-stop", down.id) == {"id": 5, "may_stop": True}
    ctl.fails(USAGE, "may-stop", 7)
    Ctl(ensemble).fails(USAGE, "may-stop")

    down.start()
    await_spare([*sound, emptied], 2)
    wait_until(lambda: probes([emptied], "/readyz") == [200], "it is ready")


@pytest.mark.parametrize("role, asked", [("follower", "another"), ("follower", "all"),
                                         ("leader", "all")])
def test_the_first_status_finds_a_disk_that_hung_while_idle(lab, role, asked):
    ensemble = make(lab, 3)
    disks = machines(lab, ensemble.servers, cached=True)
    await_spare(ensemble.start().servers, 1)
    hung = ensemble.leader() if role == "leader" else ensemble.followers()[0]
    others = [server for server in ensemble.servers if server is not hung]
    disks[hung].flush_ms = HUNG
    rows = Ctl(ensemble if asked == "all" else others[0]).json("status", code=DEGRADED)
    assert [row["votes"] for row in rows] == [server is not hung for server in ensemble.servers]
    assert rows[hung.id - 1]["health"] != "ok" and {row["spare_voters"] for row in rows} == {0}
    hung.wait_for("warning: its disk hangs")
    wait_until(lambda: probes([hung, *others], "/readyz") == [503, 200, 200], "two are ready")
    assert "stalled" in get(hung, "/readyz")[1]
    wait_until(lambda: probes([hung, *others], "/stopz") == [200, 503, 503], "only it may stop")
    disks[hung].flush_ms = 0
    await_spare(ensemble.servers, 1)
    hung.wait_for("its disk answers again")


@pytest.mark.parametrize("role", ["follower", "leader"])
def test_the_paths_find_a_disk_that_hangs_while_no_client_writes(lab, role):
    ensemble = make(lab, 3, "peerTimeout=400")
    disks = machines(lab, ensemble.servers, cached=True)
    await_spare(ensemble.start().servers, 1)
    hung = ensemble.leader() if role == "leader" else ensemble.followers()[0]
    others = [server for server in ensemble.servers if server is not hung]
    time.sleep(1)  # for the writes of the start, and their seal
    disks[hung].flush_ms = HUNG
    wait_until(lambda: probes([hung, *others], "/readyz") == [503, 200, 200], "two are ready")
    wait_until(lambda: probes([hung, *others], "/stopz") == [200, 503, 503], "only it may stop")
    disks[hung].flush_ms = 0
    await_spare(ensemble.servers, 1)


def test_status_does_not_wait_for_a_session_on_a_hung_disk(lab):
    ensemble = lab.ensemble()
    disks = machines(lab, ensemble.servers, cached=True)
    hung = ensemble.start().followers()[0]
    disks[hung].flush_ms = HUNG
    [row] = Ctl(hung).json("status", code=DEGRADED)
    assert (row["health"], row["spare_voters"]) == ("hung disk", 0)


def test_only_an_observer_may_stop_while_the_members_change(lab):
    ensemble = make(lab, 3, *ADMIN, observers=1).start()
    await_spare(ensemble.servers, 1)
    leader, observer = ensemble.leader(), ensemble.servers[-1]
    ctl = Ctl(leader)
    lab.process("env", f"ZABCTL_AUTH={SUPER}", *ctl.command, "members", "add",
                f"server.5={HOST}:{free_port()}").start()
    wait_until(lambda: probes(ensemble.servers[:3], "/stopz") == [503] * 3, "the change has begun")
    assert get(leader, "/stopz")[1] == "a change of members is under way\n"
    assert "a change of members" in ctl.fails(DEGRADED, "may-stop", leader.id)
    ctl("may-stop", observer.id)
    observer.kill()
    assert "a change of members" in ctl.fails(DEGRADED, "may-stop", observer.id)


def test_a_removed_leader_may_stop_and_neither_of_the_two_that_stay(lab):
    ensemble = make(lab, 3, *ADMIN).start()
    await_spare(ensemble.servers, 1)
    leader, others = ensemble.leader(), ensemble.followers()
    ctl = Ctl(others[0])
    ctl("may-stop", leader.id)
    ctl.env["ZABCTL_AUTH"] = SUPER
    ctl("members", "remove", leader.id)
    leader.wait_for("is removed")
    wait_until(lambda: probes([leader, *others], "/readyz") == [503, 200, 200], "two are ready")
    assert probes([leader, *others], "/stopz") == [200, 503, 503]
    Ctl(leader)("may-stop")
    assert f"has no member {leader.id}" in ctl.fails(USAGE, "may-stop", leader.id)
    assert "2 of 2 voters count" in ctl.fails(DEGRADED, "may-stop", others[1].id)


def test_followers_that_cannot_hear_each_other_leave_no_voter_to_spare(lab):
    network = Network(lab)
    try:
        leader = network.ensemble.start().leader()
        network.links(*network.ensemble.followers()).shut()
        wait_until(lambda: "Spare voters: 0" in network.ensemble.followers()[0].word("zabs"),
                   "the link is missed")
        number = network.ensemble.servers.index(leader) + 1
        Ctl(network.ensemble).fails(DEGRADED, "may-stop", number, "--timeout", 3000)
    finally:
        network.close()


def test_a_follower_that_falls_behind_is_missing_until_it_catches_up(lab, dial):
    network = Network(lab)
    try:
        leader, (slow, other) = network.ensemble.start().leader(), network.ensemble.followers()
        missing = f"Missing voters: {network.ensemble.servers.index(slow) + 1}\n"
        network.links(leader, slow).limit(1)
        link = dial(leader)
        for n in range(40):  # a minute's worth
            link.ok(*raw.create(f"/n{n}", "x" * 200000))
        wait_until(lambda: all(missing in one.word("zabs") for one in (leader, other))
                   and slow.mode() == "follower", "it follows, but is missed")
        network.links().limit(None)
        wait_until(lambda: "Spare voters: 1" in leader.word("zabs"), "it has caught up")
    finally:
        network.close()


def test_status_of_one_server_tells_of_the_voters_that_it_does_not_show(lab):
    ensemble = lab.ensemble().start()
    first, second = ensemble.followers()
    second.kill()
    wait_until(lambda: "Spare voters: 0" in first.word("zabs"), "it is missed")
    assert Ctl(first)("status", code=DEGRADED)[-1].startswith("2 of 3 voters count")


def holder(dial, server, path, timeout_ms=2000):
    link = dial(server, timeout_ms=timeout_ms)
    link.ok(*raw.create(path, flags=EPHEMERAL))
    return link


def expiry(server, link, path):
    """Waits for the server's one line on that session, and returns the member and the cause."""
    pattern = (rf"warning: expired session {link.session.id:#x} \(time-out \d+ ms\) of client "
               rf"{HOST} on member (\d+): (.*); it held {re.escape(path)}\n")
    [(member, cause)] = wait_until(lambda: re.findall(pattern, server.output()), "it is logged")
    return int(member), cause


def test_an_expiry_says_whether_the_client_left_or_fell_silent(lab, dial):
    ensemble = make(lab, 3).start()
    member, other = ensemble.followers()
    closed = holder(dial, member, "/closed")
    closed.call(raw.CLOSE_SESSION)
    silent, gone = holder(dial, member, "/silent"), holder(dial, member, "/gone away")
    gone.close()
    assert expiry(member, silent, "/silent") == (
        member.id, "its client fell silent, with the connection still open")
    assert "connection ended" in expiry(member, gone, r"/gone\x20away")[1]
    for server in (ensemble.leader(), other):
        assert expiry(server, silent, "/silent") == (
            member.id, "that member passed on no sign of life from its client; its log says why")
    for server in ensemble.servers:
        wait_until(lambda: scrape(server)["expiries_total"] == 2, "both are counted")
        assert "zk_stale_sessions_expired\t2\n" in server.word("mntr")

    other.stop()
    wait_until(other.start().mode, "it has replayed its log")
    assert other.output().count("expired session") == 2 and scrape(other)["expiries_total"] == 0


@pytest.mark.parametrize("fault", ["killed", "paused"])
def test_an_expiry_names_the_client_of_a_leader_that_failed(lab, dial, fault):
    ensemble = make(lab, 3).start()
    leader, others = ensemble.leader(), ensemble.followers()
    link = holder(dial, leader, "/service")
    leader.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
    for server in others:
        member, cause = expiry(server, link, "/service")
        assert member == leader.id and cause.startswith("that member is down, cut off or behind")
    if fault == "paused":
        leader.send_signal(signal.SIGCONT)
        assert "this member was paused" in expiry(leader, link, "/service")[1]


def test_an_expiry_knows_its_client_after_a_snapshot_and_a_restart(lab, dial):
    server = lab.standalone("snapSizeLimitInKb=100")
    link = holder(dial, server, "/held", timeout_ms=4000)
    link.ok(*raw.create("/large", "x" * 200000))
    wait_until(lambda: list(server.data.glob("zab-snapshot.*.*")), "it saves")
    server.kill()
    assert expiry(server.start(), link, "/held")[1].startswith("this member has restarted")


def test_an_expiry_blames_a_member_that_trails(lab, dial):
    ensemble = make(lab, 3)
    disks = machines(lab, ensemble.servers, cached=True)
    leader, (slow, _) = ensemble.start().leader(), ensemble.followers()
    link = holder(dial, slow, "/held")
    disks[slow].flush_ms = HUNG
    writer = dial(leader)

    def has_expired():
        writer.ok(raw.SET_DATA, "/", "", -1)
        with suppress(OSError):  # the member drops its client in the end
            link.send(raw.request(-2, raw.PING))
        return "expired session" in leader.output()
    wait_until(has_expired, "it expires")
    disks[slow].flush_ms = 0
    assert "trailed the leader" in expiry(slow, link, "/held")[1]
