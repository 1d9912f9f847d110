"""Servers that are killed, paused or left behind."""
import signal
import threading
from contextlib import contextmanager

from kazoo.exceptions import ConnectionLoss, SessionExpiredError

import raw
from harness import NOT_SERVING, PATIENCE, wait_until


@contextmanager
def writing(client, folder):
    """Creates znodes until the block ends. Yields the names that were acknowledged so far."""
    acknowledged = []
    stop = threading.Event()

    def write():
        while not stop.is_set():
            for result in [client.create_async(f"{folder}/n-", sequence=True) for _ in range(20)]:
                try:
                    acknowledged.append(result.get(timeout=PATIENCE).rsplit("/", 1)[1])
                except (ConnectionLoss, SessionExpiredError):
                    pass

    client.create(folder)
    thread = threading.Thread(target=write, daemon=True)
    thread.start()
    try:
        yield acknowledged
    finally:
        stop.set()
        thread.join(PATIENCE)
    assert not thread.is_alive()


def wait_for_more(*lists):
    for names in lists:
        goal = len(names) + 200
        wait_until(lambda: len(names) >= goal, "more writes are acknowledged")


def test_no_acknowledged_write_is_lost(lab, connect):
    ensemble = lab.ensemble("snapSizeLimitInKb=32").start()
    clients = [connect(ensemble), connect(ensemble.followers()[0])]
    with writing(clients[0], "/a") as first, writing(clients[1], "/b") as second:
        wait_for_more(first, second)
        leader = ensemble.leader()
        leader.kill()
        wait_for_more(first, second)
        leader.start()
        ensemble.leader()
        wait_for_more(first, second)
        for server in ensemble.servers:
            server.send_signal(signal.SIGKILL)
        for server in ensemble.servers:
            server.wait()
        ensemble.start()
        wait_for_more(first, second)

    for server in ensemble.servers:
        reader = connect(server)
        for folder, names in (("/a", first), ("/b", second)):
            # A lost create would let a later one take its number.
            assert names == sorted(set(names))
            assert set(names) <= set(reader.get_children(folder))


def test_clients_of_survivors_keep_session_connection_and_watches(lab, connect, dial):
    ensemble = lab.ensemble().start()
    leader = ensemble.leader()
    first, second = ensemble.followers()
    client = connect(first)
    client.create("/mine", ephemeral=True)
    session, states, fired = client.client_id, [], threading.Event()
    client.add_listener(states.append)
    client.get("/mine", watch=lambda event: fired.set())
    link = dial(second)
    link.ok(raw.ADD_WATCH, "/mine", 0)

    with writing(client, "/load") as names:
        wait_for_more(names)
        leader.kill()
        newcomer = dial(second)
        wait_for_more(names)
    assert names == [f"n-{n:010}" for n in range(len(names))]
    assert sorted(client.get_children("/load")) == names

    assert not fired.is_set()
    newcomer.ok(raw.SET_DATA, "/mine", "changed", 0)
    assert fired.wait(PATIENCE)
    assert link.take_events() == [(raw.CHANGED, "/mine")]
    assert (client.client_id, states) == (session, [])


def test_a_member_that_missed_several_snapshots_catches_up(lab, connect):
    ensemble = lab.ensemble("snapSizeLimitInKb=256").start()
    leader = ensemble.leader()
    client = connect(leader)
    client.create("/gone")
    absent = ensemble.followers()[0]
    absent.kill()
    logs = list(leader.data.glob("zab-log.*"))
    assert logs
    client.delete("/gone")
    paths = [client.create(f"/n{n}") for n in range(8)]
    for turn in range(160):
        client.set(paths[turn % 8], bytes([turn]) * 500000)
    wait_until(lambda: not any(log.exists() for log in logs), "the missed records are purged")

    absent.start()
    ensemble.leader()
    reader = connect(absent)
    assert reader.exists("/gone") is None
    for path in paths:
        assert reader.get(path) == client.get(path)


def test_an_observer_serves_but_does_not_vote(lab, connect):
    ensemble = lab.ensemble(observers=1).start()
    observer = ensemble.servers[3]
    assert observer.mode() == "observer"
    connect(observer).create("/a", b"through the observer")
    leader = ensemble.leader()
    assert connect(leader).get("/a")[0] == b"through the observer"

    for server in ensemble.servers[:3]:
        if server is not leader:
            server.kill()
    for server in (leader, observer):
        wait_until(lambda: server.word("srvr") == NOT_SERVING, "it stops serving")


def test_a_minority_refuses_to_serve(lab, dial):
    ensemble = lab.ensemble().start()
    leader = ensemble.leader()
    link = dial(leader)
    link.ok(*raw.create("/mine", flags=1))
    others = ensemble.followers()
    for server in others:
        server.kill()
    wait_until(lambda: leader.word("srvr") == NOT_SERVING, "the leader steps down")
    assert link.call(raw.GET_DATA, "/mine", False) is None
    assert dial(leader).session is None
    assert leader.word("ruok") == "imok"

    others[0].start()
    ensemble.leader()
    dial(leader, session=link.session).ok(raw.GET_DATA, "/mine", False)


def test_a_paused_server_does_not_answer_for_a_session_that_expired(lab, connect, dial):
    ensemble = lab.ensemble().start()
    paused, watcher = ensemble.leader(), connect(ensemble.followers()[0])
    link = dial(paused, timeout_ms=4000)
    link.ok(*raw.create("/lock", flags=1))
    watcher.sync("/")
    assert watcher.exists("/lock")
    paused.send_signal(signal.SIGSTOP)
    wait_until(lambda: not watcher.retry(watcher.exists, "/lock"), "the session expires")
    link.send(raw.request(-2, raw.PING) + raw.request(1, raw.EXISTS, "/lock", False))
    paused.send_signal(signal.SIGCONT)
    assert link.reply() is None
