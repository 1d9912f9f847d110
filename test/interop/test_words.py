"""Four-letter words: their form against ZooKeeper's, their figures, and the whitelist."""
import contextlib
import os
import re
import resource
import socket
import time

import pytest

import raw
import reference
from harness import HOST, NOT_SERVING, Ensemble, Lab, wait_until

ALL = "4lw.commands.whitelist=*"
WORDS = "ruok isro envi srvr stat mntr conf cons dirs dump wchs wchp srst crst".split()
MODES = ["standalone", "leader", "follower", "observer"]
OWN_METRICS = """followers leader_id digest digest_zxid digest_agreed scrubbed_bytes scrubs
    damage_found records_mended footprint_bytes capacity_bytes limit_bytes healthy
    spare_voters""".split()


def occupy(link, top):
    link.ok(*raw.create(top, "12345"))
    link.ok(*raw.create(f"{top}/e", flags=1))
    link.call(raw.EXISTS, f"{top}/w", True)
    link.ok(raw.GET_CHILDREN, top, True)
    link.ok(raw.GET_DATA, f"{top}/e", True)


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """By system, mode and word, from servers with one busy client each."""
    found = {}
    for system in ("zabd", "ZooKeeper"):
        lab = Lab(tmp_path_factory.mktemp(system))
        try:
            servers = [*lab.ensemble(ALL, observers=1).servers, lab.server(ALL)]
            for server in servers:
                (server if system == "zabd" else reference.as_zookeeper(server)).start()
            wait_until(lambda: all(map(reference.serves, servers)), f"{system} serves")
            for mode, server in {server.mode(): server for server in servers}.items():
                link = raw.Raw(server.port)
                link.handshake()
                occupy(link, "/top")
                found.update({(system, mode, word): server.word(word) for word in WORDS})
                link.ok(raw.DELETE, "/top/e", -1)
                link.ok(raw.DELETE, "/top", -1)
                link.ok(raw.CLOSE_SESSION)
                link.close()
        finally:
            lab.close()
    return lambda mode, word: (found["zabd", mode, word], found["ZooKeeper", mode, word])


def form(text):
    """The kinds of line, with no figures."""
    text = re.sub(r"(?<=version: ).*(?=, built)|0x[\da-f]+|\d+(\.\d+)?", "N", text)
    return set(text.split("\n")), text[-2:]


def pairs(text, separator):
    return dict(line.split(separator, 1) for line in text.split("\n") if separator in line)


def metrics(server):
    return {key[3:]: value for key, value in pairs(server.word("mntr"), "\t").items()}


@pytest.mark.parametrize("mode", MODES)
def test_the_form_is_zookeeper_s(answers, mode):
    for word in ("ruok", "isro", "srst", "crst", "wchs"):
        assert answers(mode, word)[0] == answers(mode, word)[1]
    for word in ("srvr", "stat", "cons", "dirs", "wchp"):
        assert form(answers(mode, word)[0]) == form(answers(mode, word)[1])
    assert len({tuple(pairs(text, ": ")) for text in answers(mode, "srvr")}) == 1

    ours, theirs = answers(mode, "dump")[0], answers("follower", "dump")[1]
    assert form(ours) == form(re.sub(r"\d+ expire at .*\n", "", theirs))
    ours, theirs = answers(mode, "envi")
    assert ours.startswith("Environment:\nzookeeper.version=3.9.")
    assert pairs(ours, "=")["host.name"] == socket.gethostname()
    for key in ("os.name", "os.version"):
        assert pairs(ours, "=")[key] == pairs(theirs, "=")[key]
    ours, theirs = (pairs(text, "=") for text in answers(mode, "conf"))
    assert list(ours)[:6] == list(theirs)[:6]
    for key in ("tickTime", "maxClientCnxns", "minSessionTimeout", "maxSessionTimeout"):
        assert ours[key] == theirs[key]
    assert {key for key in theirs if key.startswith("server")} <= set(ours)


@pytest.mark.parametrize("mode", MODES)
def test_metrics_have_zookeeper_s_names_and_values(answers, mode):
    ours, theirs = (pairs(text, "\t") for text in answers(mode, "mntr"))
    assert set(ours) - set(theirs) <= {f"zk_{key}" for key in OWN_METRICS}
    same = ["server_state", "znode_count", "ephemerals_count", "watch_count", "global_sessions",
            "digest_mismatches_count",
            *["approximate_data_size"] * (mode == "standalone"),
            *["peer_state", "quorum_size"] * (mode != "standalone"),
            *["learners", "synced_followers", "synced_observers", "synced_non_voting_followers",
              "pending_syncs"] * (mode == "leader")]
    assert {key: ours[f"zk_{key}"] for key in same} == {key: theirs[f"zk_{key}"] for key in same}


def test_the_version_suits_strict_clients(trio):
    assert re.match(r"Zookeeper version: [A-Za-z0-9.-]+, built on \d{4}-\d\d-\d\d \d\d:\d\d UTC\n",
                    trio.leader().word("srvr"))


def test_the_figures_are_real(lab, dial):
    start = time.time()
    server = lab.standalone(ALL)
    before, link = metrics(server), dial(server, timeout_ms=12345)
    assert (before["znode_count"], before["approximate_data_size"]) == ("5", "44")
    occupy(link, "/top")
    zxid, after = link.ok(raw.EXISTS, "/", False).zxid, metrics(server)
    grown = {"znode_count": 2, "ephemerals_count": 1, "watch_count": 3, "global_sessions": 1,
             "approximate_data_size": 15, "packets_received": 7, "packets_sent": 8}
    assert {key: int(after[key]) - int(before[key]) for key in grown} == grown
    assert after["outstanding_requests"] == "0" and server.figure("Zxid") == hex(zxid)
    assert int(after["min_latency"]) <= float(after["avg_latency"]) <= int(after["max_latency"])
    assert 0 < float(after["avg_latency"])
    assert int(before["uptime"]) <= int(after["uptime"]) <= (time.time() - start) * 1000
    pid = server.child.pid
    assert int(after["max_file_descriptor_count"]) == resource.prlimit(
        pid, resource.RLIMIT_NOFILE)[0]
    # The word has a connection of its own, and the count a descriptor.
    wait_until(lambda: metrics(server)["num_alive_connections"] == "2", "earlier words are gone")
    wait_until(lambda: int(metrics(server)["open_file_descriptor_count"])
               == len(os.listdir(f"/proc/{pid}/fd")) + 2, "the descriptors are counted")

    sid, address = hex(link.session.id), f"/{HOST}:{link.socket.getsockname()[1]}"
    assert f" {address}[1](queued=0,recved=7,sent=7)\n" in server.word("stat")
    found = re.search(rf" {address}\[1\]\(queued=0,recved=7,sent=7,sid={sid},lop=EXIS,est=(\d+),"
                      rf"to=12345,lcxid=0x6,lzxid={zxid:#x},", server.word("cons"))
    assert start * 1000 <= int(found[1]) <= time.time() * 1000
    for part in (f"(1):\n{sid}\t12345ms\n", f"(1):\n{sid}:\n\t/top/e\n",
                 f"\tip: {address} sessionId: {sid}\n"):
        assert part in server.word("dump")
    assert server.word("wchs") == "1 connections watching 2 paths\nTotal watches:2\n"
    assert server.word("wchp") == f"/top/e\n\t{sid}\n/top/w\n\t{sid}\n\n"
    settings = pairs(server.word("conf"), "=")
    assert (settings["clientPort"], settings["dataDir"]) == (str(server.port), str(server.data))
    wait_until(lambda: pairs(server.word("dirs"), ": ")["datadir_size"]
               == str(sum(file.stat().st_size for file in server.data.iterdir())), "sizes agree")

    server.word("crst")
    assert f"{address}[1](queued=0,recved=0,sent=0," in server.word("cons")
    server.word("srst")
    assert (server.figure("Received"), server.figure("Latency min/avg/max")) == ("0", "0/0.000/0")


def test_a_leader_counts_its_followers(lab):
    ensemble = lab.ensemble(ALL).start()
    leader = ensemble.leader()
    wait_until(lambda: metrics(leader)["synced_followers"] == "2", "both follow")
    ensemble.followers()[0].kill()
    wait_until(lambda: [metrics(leader)[key] for key in ("learners", "synced_followers")]
               == ["1", "1"], "one is missed")


def test_answers_that_come_in_parts_are_whole(lab, dial):
    server = lab.standalone(ALL, "maxClientCnxns=0")
    links = [dial(server) for _ in range(3)]
    paths = [f"/w{n:04}" for n in range(1500)]
    for number, link in enumerate(links):
        for path in paths:
            link.call(raw.EXISTS, path, True)
        link.ok(*raw.multi(*(raw.create(f"/e{number}{path[1:]}", flags=1) for path in paths)))
    sessions = "".join(f"\t{link.session.id:#x}\n" for link in links)
    assert server.word("wchs") == "3 connections watching 1500 paths\nTotal watches:4500\n"
    assert server.word("wchp") == "".join(f"{path}\n{sessions}" for path in paths) + "\n"
    dump = server.word("dump")
    assert "Sessions with Ephemerals (3):" in dump
    assert sorted(re.findall(r"\t/e(.*)", dump)) == [f"{n}{p[1:]}" for n in "012" for p in paths]

    with contextlib.ExitStack() as stack:
        for _ in range(600):
            stack.enter_context(socket.create_connection((HOST, server.port)))
        wait_until(lambda: int(metrics(server)["open_file_descriptor_count"])
                   == len(os.listdir(f"/proc/{server.child.pid}/fd")) + 2 > 600, "all are counted")
        for word in ("cons", "stat"):
            clients = re.findall(r" /\S+:(\d+)\[", server.word(word))
            assert len(clients) == len(set(clients)) >= 604


def test_a_watched_path_cannot_forge_a_line(lab, dial):
    server = lab.standalone(ALL)
    link = dial(server)
    link.ok(raw.ADD_WATCH, "/a\n\x1b[2J\x9b", 0)
    assert server.word("wchp") == f"/a??[2J?\n\t{link.session.id:#x}\n\n"


@pytest.mark.parametrize("lines, allowed", [
    ([], ["srvr"]),
    (["readonlymode.enabled=true"], ["isro", "srvr"]),
    (["4lw.commands.whitelist=mntr, ruok,dump"], ["ruok", "srvr", "mntr", "dump"]),
    ([ALL], WORDS)])
def test_the_whitelist(lab, lines, allowed):
    server = lab.server(*lines)
    server.config.write_text(server.config.read_text().replace(f"{ALL}\n", "") + "\n".join(lines))
    Ensemble([server]).start()
    assert [word for word in WORDS if server.word(word)
            != f"{word} is not executed because it is not in the whitelist.\n"] == allowed
    assert server.word("what") == "" and "\nDigest: 0x" in server.word("zabs")


def test_words_with_no_leader(lab, dial):
    server = lab.ensemble(ALL).servers[0].start()
    wait_until(lambda: server.word("ruok") == "imok", "it listens")
    assert [word for word in WORDS if server.word(word) != NOT_SERVING] == ["ruok", "isro", "envi"]
    assert server.word("isro") == "null"
    assert server.word("wchc") == "wchc is not executed because libzab does not have it.\n"
    half_closed = dial(server, handshake=False)
    half_closed.send(b"ruok\n")
    half_closed.socket.shutdown(socket.SHUT_WR)
    assert half_closed.input.read() == b"imok"
