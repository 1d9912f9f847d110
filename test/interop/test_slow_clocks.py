"""Members whose wall clocks disagree."""
import time

import pytest

import raw
from faults import machines
from probes import exists, seconds_until
from test_features import lapsing

SKEW_S = 90


@pytest.fixture
def skewed(lab):
    """A running ensemble, and the Machine of each server."""
    ensemble = lab.ensemble("znode.container.checkIntervalMs=100")
    clocks = machines(lab, ensemble.servers, cached=True)
    return ensemble.start(), clocks


def check_lifetimes(link, figure, began):
    """/short has a TTL of 5 s and /long one of 60 s, both from after `began`."""
    seconds_until(lambda: not exists(link, "/short"), 15, "the short TTL ran out")
    assert figure("s of a 5 s TTL", time.monotonic() - began) >= 4.9
    time.sleep(1)
    assert exists(link, "/long")


def create_both(link):
    began = time.monotonic()
    link.ok(*lapsing("/long", 60000))
    link.ok(*lapsing("/short", 5000))
    return began


@pytest.mark.parametrize("offset_s", [-SKEW_S, SKEW_S])
def test_a_ttl_does_not_depend_on_a_followers_clock(skewed, dial, figure, offset_s):
    ensemble, clocks = skewed
    follower = ensemble.followers()[0]
    clocks[follower].clock_offset_s = offset_s
    link = dial(follower)
    check_lifetimes(link, figure, create_both(link))


def test_a_next_leader_whose_clock_is_ahead_ends_no_ttl_early(skewed, dial, figure):
    ensemble, clocks = skewed
    leader, followers = ensemble.leader(), ensemble.followers()
    for follower in followers:
        clocks[follower].clock_offset_s = SKEW_S
    link = dial(followers[0])
    began = create_both(dial(leader))
    leader.kill()
    link.ok(raw.SYNC, "/")
    check_lifetimes(link, figure, began)


def test_times_in_stats_come_from_one_clock(skewed, dial, figure):
    ensemble, clocks = skewed
    for follower, offset_s in zip(ensemble.followers(), (-SKEW_S, SKEW_S)):
        clocks[follower].clock_offset_s = offset_s
    links = [dial(server) for server in ensemble.servers]
    links[0].ok(*raw.create("/shared"))
    times_ms = []
    for link in links * 2:
        times_ms.append(link.get(raw.CREATE2, "/n", "", raw.OPEN, 2)[1].ctime)
        times_ms.append(link.get(raw.SET_DATA, "/shared", "", -1)[0].mtime)
    assert figure("s between the times", (max(times_ms) - min(times_ms)) / 1000) < SKEW_S / 2
    assert times_ms == sorted(times_ms)
    assert abs(times_ms[-1] / 1000 - time.time()) < SKEW_S / 2
