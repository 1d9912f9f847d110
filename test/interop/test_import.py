"""Moving in: data that a real ZooKeeper wrote under load, and the procedure in the docs."""
import ctypes
import os
import random
import re
import shutil
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

from kazoo.protocol.states import KazooState

import raw
from harness import BUILD, ROOT, run, wait_until
from raw import OPEN, Body, Raw, create, long, multi, pack, request
from reference import as_zookeeper, serves, zookeeper

SUPER = f"DigestAuthenticationProvider.superDigest={raw.SUPER_DIGEST}"
EPHEMERAL, SEQUENTIAL, CONTAINER, TTL = 1, 2, 4, 5
NULL = pack(-1)
PAGE = (ROOT / "docs/moving-in.md").read_text()
JVM_FLAGS = f"-Xmx1g -Dzookeeper.log.dir=/var/log -Dzookeeper.{SUPER} -Djute.maxbuffer=0x200000"


class Options(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("env", ctypes.c_void_p), ("source", ctypes.c_char_p),
                ("logs", ctypes.c_char_p), ("target", ctypes.c_char_p),
                ("progress", ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_uint64] * 2)),
                ("arg", ctypes.c_void_p)]


class Report(ctypes.Structure):
    _fields_ = [*((name, ctypes.c_uint64) for name in
                  "zxid snapshot_zxid transactions znodes ephemerals sessions".split()),
                ("verified", ctypes.c_bool)]


def zab_import(source, logs, target):
    steps = []
    progress = dict(Options._fields_)["progress"](lambda _, *step: steps.append(step))
    options = Options(ctypes.sizeof(Options), None, *map(bytes, (source, logs, target)), progress)
    report, why = Report(), ctypes.create_string_buffer(512)
    error = ctypes.CDLL(BUILD / "libzab.so").zab_import(*map(ctypes.byref, (options, report, why)))
    assert error == 0, why.value
    assert steps[-1][0] == steps[-1][1] > 0
    return report


def pipeline(link, requests):
    """The replies to requests that are sent some hundreds at a time."""
    replies = []
    for start in range(0, len(requests), 200):
        batch = requests[start:start + 200]
        link.send(b"".join(request(1, *fields) for fields in batch))
        replies += [link.reply() for _ in batch]
    return replies


def dump(link):
    """Each znode's value, Stat and ACL. /zookeeper/config belongs to the ensemble."""
    link.send(request(-4, raw.AUTH, 0, "digest", raw.SUPER))
    assert link.reply().error == 0
    link.ok(raw.SYNC, "/")
    tree, level = {}, ["/"]
    while level:
        def ask(opcode, *rest):
            replies = pipeline(link, [(opcode, path, *rest) for path in level])
            return [Body(reply.body).whole(opcode) for reply in replies]
        tree.update(zip(level, zip(ask(raw.GET_DATA, False), ask(raw.GET_ACL))))
        level = [f"{path.rstrip('/')}/{name.decode()}"
                 for path, [names] in zip(level, ask(raw.GET_CHILDREN, False)) for name in names]
    del tree["/zookeeper/config"]
    return tree


def random_write(rng):
    """Few paths, so that they are often made again as another kind. Many of these fail."""
    path = f"/p{rng.randrange(10)}" + "".join(f"/{rng.choice('abé')}"
                                              for _ in range(rng.randint(1, 3)))
    value = rng.choice([NULL, "", "B" * rng.randrange(600), str(rng.random())])
    acl = [*OPEN, rng.choice([pack(1, "digest", f"u{rng.randrange(10**6)}:hash"),
                              pack(3, "ip", f"10.{rng.randrange(256)}.0.0/16")])]
    delete, change = (raw.DELETE, path, -1), (raw.SET_DATA, path, value, -1)
    return rng.choice([
        (raw.CREATE, path, value, acl, 0), (raw.CREATE2, path, value, OPEN, EPHEMERAL),
        (raw.CREATE_CONTAINER, path, value, acl, CONTAINER),
        (raw.CREATE_TTL, path, value, OPEN, TTL, long(10**9)),
        create(f"/p{rng.randrange(10)}/s", value, SEQUENTIAL | rng.randrange(2)),
        delete, delete, delete, change, (raw.SET_ACL, path, acl, -1),
        multi(delete, create(path, value), change), multi(change, (raw.CHECK, path, 1))])


def churn(server, seed, stop):
    """Writes through one short session after another, and returns the last, still open."""
    rng = random.Random(seed)
    while True:
        link = Raw(server.port)
        link.handshake(timeout_ms=60000)
        pipeline(link, [random_write(rng) for _ in range(150)])
        if stop.is_set():
            return link
        link.ok(raw.CLOSE_SESSION)
        link.close()


def snapshots(folder):
    return sorted(folder.glob("version-2/snapshot.*"), key=lambda path: int(path.suffix[1:], 16))


def count_fuzzy(folder):
    """The snapshots whose digest is of a later zxid than their name."""
    # The digest's zxid, version and value, between two seals.
    digest = re.compile(rb"\0\0\0\x01/(.{8}).{20}\0\0\0\x01/", re.S)
    found = {path: digest.search(path.read_bytes()[-64:]) for path in snapshots(folder)}
    return sum(int.from_bytes(match[1], "big") > int(path.suffix[1:], 16)
               for path, match in found.items() if match)


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*.*")}


def test_what_zookeeper_wrote_under_load_arrives_whole(lab, dial, tmp_path):
    logs = tmp_path / "logs"
    old = zookeeper(lab, f"dataLogDir={logs}", "snapCount=600", properties=[
        f"zookeeper.{SUPER}", "znode.container.checkIntervalMs=1000000"])
    keeper = dial(old, timeout_ms=60000)
    quota = "/zookeeper/quota/p0"
    for reply in pipeline(keeper, [
            *(create(f"/p{n}") for n in range(10)),
            *(create(f"/p{n % 10}/ballast{n}") for n in range(2000)),
            create(quota), create(f"{quota}/zookeeper_limits", "count=100000,bytes=-1"),
            create(f"{quota}/zookeeper_stats", "count=0,bytes=0"),
            create("/counted"), create("/counted/a"), (raw.DELETE, "/counted/a", -1),
            create("/kept", flags=EPHEMERAL), (raw.CREATE_CONTAINER, "/box", "", OPEN, CONTAINER),
            create("/box/a"), (raw.CREATE_TTL, "/brief", "", OPEN, TTL, long(1)),
            create("/brief/a")]):
        assert reply.error == 0
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(churn, old, seed, stop) for seed in range(4)]
        try:
            wait_until(lambda: count_fuzzy(old.data) >= 8, "there are fuzzy snapshots")
        finally:
            stop.set()
    expected = dump(keeper)
    seen = keeper.ok(raw.PING).zxid
    old.kill()
    for writer in writers:
        writer.result().close()

    new = lab.server(SUPER, "znode.container.checkIntervalMs=1000000")
    before = contents(old.data, logs)
    report = zab_import(old.data, logs, new.data)
    assert contents(old.data, logs) == before
    assert (report.zxid, report.znodes, report.verified) == (seen, len(expected) + 1, True)
    assert report.sessions == 5

    # Each older snapshot, and at last none, leads to the very same seed.
    seed = (new.data / "zab-seed").read_bytes()
    for newest in reversed(snapshots(old.data)):
        newest.write_bytes(newest.read_bytes()[:-1])
        assert zab_import(old.data / "version-2", logs, tmp_path / "again").verified
        assert (tmp_path / "again/zab-seed").read_bytes() == seed, newest
        shutil.rmtree(tmp_path / "again")

    new.start()
    wait_until(new.mode, "zabd serves")
    link = dial(new, session=keeper.session, last_zxid=seen, timeout_ms=60000)
    assert link.session == keeper.session
    assert dump(link) == expected
    assert link.get(*create("/counted/", flags=SEQUENTIAL)) == [b"/counted/0000000001"]
    assert link.ok(raw.DELETE, "/brief/a", -1).zxid >> 32 > seen >> 32
    wait_until(lambda: link.call(raw.EXISTS, "/brief", False).error, "the TTL runs out")
    link.ok(raw.CLOSE_SESSION)
    assert dial(new).call(raw.EXISTS, "/kept", False).error == -101


def test_the_documented_move_and_way_back_keep_sessions_and_writes(lab, connect, dial, tmp_path):
    prepare, move, start, survey, export, copy = map(
        textwrap.dedent, re.findall(r"```sh\n(.*?) *```", PAGE, re.S))
    ensemble = lab.ensemble("snapCount=100")
    for server in ensemble.servers:
        as_zookeeper(server).start()
    wait_until(lambda: all(map(serves, ensemble.servers)), "ZooKeeper serves")
    (tmp_path / "secret").write_text("a secret of the test's own\n")

    def step(script, server):
        home = server.config.parent
        return ["env", f"PATH={BUILD}:{os.environ['PATH']}", f"ZOO_CFG={server.config}",
                f"ZOO_DATA={server.data}", f"ZOO_LOGS={server.data}", f"ZABD_CFG={home}/zabd.cfg",
                f"ZABD_DATA={home}/zabd", f"SECRET={tmp_path}/secret", f"JVM_FLAGS={JVM_FLAGS}",
                f"EXPORT={tmp_path}/export", "sh", "-ec", script]

    def on_host(script, server):
        ran = run(*step(script, server))
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def on_each_host(script):
        return {server: on_host(script, server) for server in ensemble.servers}

    client = connect(ensemble, timeout=60)
    states, changed = [], threading.Event()
    client.add_listener(states.append)
    session = client.client_id
    client.create("/mine", b"held", ephemeral=True)
    held = client.get("/mine")
    on_each_host(prepare)

    # The first to stop misses writes.
    leader = ensemble.leader()
    behind = ensemble.followers()[-1]
    behind.stop()
    link = dial(leader)
    replies = pipeline(link, [create("/job", flags=SEQUENTIAL)] * 300)
    assert not any(reply.error for reply in replies)
    dial(leader, timeout_ms=4000).ok(*create("/abandoned", flags=EPHEMERAL))
    for server in ensemble.servers:
        if server is not behind:
            server.stop()
    on_each_host(move)
    for server in ensemble.servers:
        server.command = step(start, server)
    ensemble.start()

    assert client.retry(client.get, "/mine", lambda _: changed.set()) == held
    assert client.client_id == session
    for server in ensemble.servers:
        [names] = dial(server).get(raw.GET_CHILDREN, "/", False)
        assert sum(name.startswith(b"job") for name in names) == 300
    assert client.set("/mine", b"still").mzxid > replies[-1].zxid
    wait_until(changed.is_set, "the watch fires")
    wait_until(lambda: not client.exists("/abandoned"), "the session with no client expires")
    assert KazooState.SUSPENDED in states and KazooState.LOST not in states
    assert float(client.last_zxid + 1) > float(client.last_zxid)
    link = dial(ensemble.leader())
    link.ok(*create("/large", "x" * 1500000))  # which takes a flag that came along
    link.ok(raw.DELETE, "/large", -1)

    # The way back. Again the first to stop misses writes.
    newcomer, newcomer_states = connect(ensemble, timeout=5), []
    newcomer.add_listener(newcomer_states.append)
    newcomer.create("/newcomer", ephemeral=True)
    leader, behind = ensemble.leader(), ensemble.followers()[0]
    behind.stop()
    link = dial(leader, timeout_ms=60000)
    last = link.ok(*create("/last")).zxid
    expected = dump(link)
    for server in ensemble.servers:
        if server is not behind:
            server.stop()
    said = on_each_host(survey)
    on_host(export, max(said, key=lambda host: int(re.search(r"last: (\w+)", said[host])[1], 16)))
    for _ in range(2):  # as after a rehearsal
        on_each_host(copy)
    for server in ensemble.servers:
        as_zookeeper(server, f"zookeeper.{SUPER}").start()
    wait_until(lambda: all(map(serves, ensemble.servers)), "ZooKeeper serves again")

    def lasting(tree):
        return {path: tree[path] for path in tree if path not in ("/", "/newcomer")}

    for server in ensemble.servers:
        assert lasting(dump(dial(server, last_zxid=last))) == lasting(expected)
    assert last < client.retry(client.set, "/mine", b"back").mzxid < 2 ** 53
    assert client.client_id == session and KazooState.LOST not in states
    wait_until(lambda: newcomer_states[-2:] == [KazooState.LOST, KazooState.CONNECTED],
               "a client whose session began on zabd has a new one")
    wait_until(lambda: not newcomer.exists("/newcomer"), "its old one expires")


def test_zabd_takes_each_flag_that_the_page_lists():
    table = PAGE.split("## JVM flags")[1].split("\n## ")[0]
    flags = re.findall(r"`(?:-D)?([\w.]+)`", "".join(re.findall(r"^\| .*", table, re.M)))
    keys = (ROOT / "docs/zabd.md").read_text()
    assert len(flags) > 15
    assert [flag for flag in flags if f"`{flag.removeprefix('zookeeper.')}`" not in keys] == []
