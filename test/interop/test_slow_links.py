"""Links that are thin, silent now and then, reset or corrupt. T is a session's time-out."""
import time
from contextlib import ExitStack, closing

import pytest

import raw
from faults import Network, Periodic, machines
from harness import wait_until
from probes import Reader, Writer, ask, epoch_of, exists, seconds_until

CATCH_UP_MB = 60


@pytest.fixture
def network(lab):
    with closing(Network(lab)) as made:
        machines(lab, made.ensemble.servers, cached=True)
        made.ensemble.start()
        yield made


def restart_with(server, line):
    server.kill()
    with open(server.config, "a") as config:
        config.write(f"{line}\n")
    server.start()


@pytest.mark.parametrize("fault", ["silent", "reset"])
def test_behind_a_flapping_link_only_the_dead_client_expires(network, dial, figure, fault):
    leader, follower = network.ensemble.leader(), network.ensemble.followers()[0]
    links = network.links(leader, follower)
    dead, alive = (dial(follower, timeout_ms=10000) for _ in range(2))
    dead.ok(*raw.create("/dead", flags=1))
    alive.ok(*raw.create("/alive", flags=1))
    watcher = dial(leader)
    flapping = Periodic(8, links.silence, 1.5) if fault == "silent" else Periodic(3, links.reset)
    with flapping, Reader(alive):
        dead.close()
        figure("s to expiry", seconds_until(lambda: not exists(watcher, "/dead"), 20, "it expired"))
        time.sleep(2)
        assert exists(watcher, "/alive")


def test_a_silence_of_all_links_disconnects_no_patient_client(network, connect, dial):
    servers = network.ensemble.servers
    clients = [connect(server, timeout=30) for server in servers]
    states = []
    for client in clients:
        client.add_listener(states.append)
    idle = [dial(server, timeout_ms=30000) for server in servers]
    with ExitStack() as probes:
        for server in servers:
            probes.enter_context(Reader(dial(server, timeout_ms=30000)))
        network.links().silence(4)
        for link in idle:
            ask(link, *raw.create("/n", flags=2))
    for client in clients:
        client.create("/n", sequence=True)
    assert states == []


@pytest.mark.parametrize("odd_ms, usual_ms", [(1000, 10000), (10000, 1000)])
def test_members_with_different_time_outs_keep_their_leader(lab, figure, odd_ms, usual_ms):
    ensemble = lab.ensemble(f"peerTimeout={usual_ms}")
    machines(lab, ensemble.servers, cached=True)
    ensemble.start()
    restart_with(ensemble.followers()[0] if odd_ms < usual_ms else ensemble.leader(),
                 f"peerTimeout={odd_ms}")
    leader = ensemble.leader()

    def losses():
        return sum(server.output().count("is looking") for server in ensemble.servers)
    earlier = losses()
    time.sleep(8)
    assert figure("losses of the leader", losses() - earlier) == 0
    assert ensemble.leader() is leader


@pytest.mark.parametrize("thin", ["to the followers", "to the leader"])
def test_a_reader_does_not_wait_for_bulk_data_on_its_members_link(network, dial, figure, thin):
    """The writer keeps 6 s of data waiting for the link."""
    leader, followers = network.ensemble.leader(), network.ensemble.followers()
    outward = thin == "to the followers"
    link = dial(leader if outward else followers[0], timeout_ms=60000)
    epoch = epoch_of(link)
    writer = Writer(link, size=1000000, window=6, pause=0)
    reader = Reader(dial(followers[0], timeout_ms=4000))
    for follower in followers:
        ends = (leader, follower) if outward else (follower, leader)
        network.direction(*ends).mbit_per_s = 8
    with writer, reader:
        time.sleep(10)
    figure("MB written", writer.replies)
    assert figure("s, the longest read", reader.longest_wait) < 1
    assert writer.replies >= 3
    network.links().limit(None)
    assert epoch_of(dial(leader)) == epoch


def fill(link, megabytes):
    for n in range(megabytes):
        link.ok(*raw.create(f"/n{n}", raw.sized(bytes([n]) * 1000000)))


def outgrow_the_log(link, leader):
    """Writes until the leader has dropped the start of its log, so that only a snapshot will do."""
    first = min(leader.data.glob("zab-log.*"))
    filler = Writer(link, size=1000000, pause=0)
    wait_until(lambda: filler.step() or not first.exists(), "the log is purged")


@pytest.mark.parametrize("source, fault, needed", [
    ("snapshot", "silent", False), ("snapshot", "reset", False), ("snapshot", "silent", True),
    ("log", "reset", True)])
def test_a_catch_up_goes_on_where_it_stopped(network, dial, figure, source, fault, needed):
    """It takes 12 s, and the link never lasts that long. If the third member is gone, the
    ensemble has no quorum until it is done."""
    leader, (absent, third) = network.ensemble.leader(), network.ensemble.followers()
    link = dial(leader, timeout_ms=60000)
    absent.kill()
    fill(link, CATCH_UP_MB)
    if source == "snapshot":
        outgrow_the_log(link, leader)
    if needed:
        third.kill()
    links = network.links(absent)
    links.limit(40)
    earlier = links.carried()
    flapping = Periodic(10, links.silence, 1.2, delay=5) if fault == "silent" else Periodic(
        3, links.reset, delay=3)
    with flapping:
        absent.start()
        figure("s to catch up", seconds_until(absent.mode, 50, "it served"))
    figure("MB carried", (links.carried() - earlier) / 1e6)
    reader = dial(absent)
    for n in range(CATCH_UP_MB):
        assert reader.get(raw.GET_DATA, f"/n{n}", False)[0] == bytes([n]) * 1000000


@pytest.mark.parametrize("within", ["proposal", "forwarded write", "snapshot"])
def test_a_flipped_bit_reaches_no_tree(network, dial, within):
    leader, follower = network.ensemble.leader(), network.ensemble.followers()[0]
    value = b"precious" * 10
    is_forwarded = within == "forwarded write"
    link = dial(follower if is_forwarded else leader)
    direction = network.direction(*((follower, leader) if is_forwarded else (leader, follower)))
    if within == "snapshot":
        follower.kill()
    direction.flip_in = b"precious"
    link.ok(*raw.create("/value", raw.sized(value)))
    if within == "snapshot":
        outgrow_the_log(link, leader)
        follower.start()
    wait_until(lambda: direction.flip_in is None, "the bit has flipped")
    network.ensemble.leader()
    for server in network.ensemble.servers:
        assert dial(server).get(raw.GET_DATA, "/value", False)[0] == value
