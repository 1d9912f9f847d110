"""Disks that are slow or hung for good. T is a session's time-out."""
import os
import signal
import time
from contextlib import ExitStack

import pytest

import raw
from faults import HUNG, machines
from harness import wait_until
from probes import Reader, Writer, epoch_of, exists, peak_megabytes, seconds_until
from test_examples import next_leader, work_of

ELECTION_T = 3  # as examples/election.c sets it


@pytest.fixture
def slow(lab):
    """A running ensemble, and the Machine of each server."""
    ensemble = lab.ensemble()
    disks = machines(lab, ensemble.servers, cached=True)
    return ensemble.start(), disks


def slow_down(disks, servers, flush_ms):
    for server in servers:
        disks[server].flush_ms = flush_ms


def winner_that_follows(members):
    """The example does not say who leads the ensemble, but one that has just paused does not."""
    while True:
        winner = next_leader(members)
        members[winner.member].send_signal(signal.SIGSTOP)
        time.sleep(1.6)
        members[winner.member].send_signal(signal.SIGCONT)
        time.sleep(ELECTION_T)
        if next_leader(members).token == winner.token:
            return winner


def test_another_wins_the_election_when_the_winners_flush_hangs(lab, figure):
    members = lab.example("election")
    disks = machines(lab, members, cached=True)
    for member in members:
        member.start()
    winner = winner_that_follows(members)
    disk = disks[members[winner.member]]
    disk.flush_ms = HUNG
    # A rival that restarts gives it something to flush. Ties go to the highest id, so the rival
    # with the lowest is a follower too, and the ensemble keeps its leader.
    rival = members[1 if winner.member == 0 else 0]
    rival.stop()
    rival.start()
    wait_until(lambda: disk.slowed, "a flush hangs")
    figure("s until another wins", seconds_until(
        lambda: next_leader(members).token > winner.token, 2 * ELECTION_T, "another won"))
    history = work_of(members)
    held_until = max(work.until for work in history if work.token == winner.token)
    assert held_until <= min(work.at for work in history if work.token > winner.token)


@pytest.mark.parametrize("role, timeout", [("follower", 4), ("leader", 8)])
def test_a_dead_client_of_a_member_with_a_hung_disk_expires(slow, dial, figure, role, timeout):
    ensemble, disks = slow
    healthy, follower = ensemble.followers()
    hung = follower if role == "follower" else ensemble.leader()
    client, watcher = dial(hung, timeout_ms=1000 * timeout), dial(healthy)
    with Writer(dial(healthy)):
        client.ok(*raw.create("/mine", flags=1))
        wait_until(lambda: exists(watcher, "/mine"), "the ephemeral is seen")
        disks[hung].flush_ms = HUNG
        wait_until(lambda: disks[hung].slowed, "a flush hangs")
        client.close()
        figure("s to expiry",
               seconds_until(lambda: not exists(watcher, "/mine"), 2 * timeout, "it expired"))


def test_a_member_with_a_hung_disk_keeps_no_session_alive(slow, dial, figure):
    """Its client lives and goes on asking, but sees a tree that falls ever further behind."""
    ensemble, disks = slow
    hung = ensemble.followers()[0]
    client, watcher = dial(hung, timeout_ms=8000), dial(ensemble.leader())
    with Writer(dial(ensemble.leader())):
        client.ok(*raw.create("/mine", flags=1))
        disks[hung].flush_ms = HUNG
        seconds = seconds_until(lambda: client.call(raw.PING) is None, 16, "it was let go")
        figure("s until it is let go", seconds)
        figure("s more to expiry",
               seconds_until(lambda: not exists(watcher, "/mine"), 16, "it expired"))


@pytest.mark.parametrize("slowed, flush_ms, number", [
    ("all", 750, signal.SIGTERM), ("all", 750, signal.SIGKILL), ("all", 750, signal.SIGSTOP),
    ("one", 750, signal.SIGKILL), ("one", 750, signal.SIGSTOP), ("all", 3900, signal.SIGKILL)])
def test_slow_disks_need_one_election(slow, dial, figure, slowed, flush_ms, number):
    ensemble, disks = slow
    leader, survivors = ensemble.leader(), ensemble.followers()
    link = dial(survivors[0], timeout_ms=60000)
    slow_down(disks, ensemble.servers if slowed == "all" else survivors[1:], flush_ms)
    epoch = epoch_of(link)
    leader.send_signal(number)
    began = time.monotonic()
    os.waitid(os.P_PID, leader.child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    assert epoch_of(link) == epoch + 1
    assert figure("s to the first write", time.monotonic() - began) < 4 + 7 * flush_ms / 1000
    assert epoch_of(link) == epoch + 1


def test_very_slow_disks_give_slow_writes_and_lose_no_connection(slow, dial, figure):
    ensemble, disks = slow
    writer = dial(ensemble.followers()[0], timeout_ms=60000)
    epoch = epoch_of(writer)
    with ExitStack() as probes:
        for server in ensemble.servers:
            probes.enter_context(Reader(dial(server, timeout_ms=4000)))
        slow_down(disks, ensemble.servers, 3900)
        began = time.monotonic()
        assert [epoch_of(writer), epoch_of(writer)] == [epoch, epoch]
        figure("s for a write", (time.monotonic() - began) / 2)
        assert epoch_of(dial(ensemble.leader(), timeout_ms=60000)) == epoch


def test_a_client_outlasts_a_write_that_takes_longer_than_its_time_out(slow, connect):
    ensemble, disks = slow
    clients = [connect(server, timeout=4) for server in ensemble.servers]
    states = []
    for client in clients:
        client.add_listener(states.append)
    slow_down(disks, ensemble.servers, 3900)
    try:
        for _ in range(2):
            for result in [client.create_async("/n", sequence=True) for client in clients]:
                result.get(timeout=20)
        assert states == []
    finally:
        slow_down(disks, ensemble.servers, 0)


def test_readers_wait_for_no_flush(slow, dial, figure):
    ensemble, disks = slow
    writers = [Writer(dial(server), pause=0) for server in ensemble.followers()]
    readers = [Reader(dial(server, timeout_ms=4000)) for server in ensemble.servers]
    slow_down(disks, ensemble.servers, 1000)
    with ExitStack() as probes:
        for probe in readers + writers:
            probes.enter_context(probe)
            time.sleep(0.3)  # so that the writers do not share their flushes
        time.sleep(8)
    assert all(writer.replies >= 2 for writer in writers)
    assert figure("s, the longest read", max(reader.longest_wait for reader in readers)) < 1


@pytest.mark.parametrize("slowed", ["leader", "follower", "all"])
def test_a_flood_of_writes_to_slow_disks_takes_bounded_memory(slow, dial, figure, slowed):
    """60 MB/s are offered. A slow member that is left behind lets its clients go, so only the
    others have readers."""
    ensemble, disks = slow
    leader, (entrance, other) = ensemble.leader(), ensemble.followers()
    writers = [Writer(dial(entrance), size=500000, window=8, pause=1 / 15) for _ in range(8)]
    left_behind = {"leader": leader, "follower": other}.get(slowed)
    readers = [Reader(dial(server, timeout_ms=10000))
               for server in ensemble.servers if server is not left_behind]
    slow_down(disks, [left_behind] if left_behind else ensemble.servers, 250)
    with ExitStack() as probes:
        for probe in readers + writers:
            probes.enter_context(probe)
        time.sleep(10)
        figure("MB/s", sum(writer.replies for writer in writers) * 0.5 / 10)
        assert figure("MB at the peak", max(map(peak_megabytes, ensemble.servers))) < 256
        assert (leader.mode() == "leader") == (slowed != "leader")
    assert all(writer.replies > 1 for writer in writers)
