"""Lines of sequential znodes: shared with kazoo, and on a ZooKeeper whose numbers have run out."""
import struct
import zlib

import pytest

from harness import BUILD, PATIENCE, ROOT, Ensemble, Lab, run, wait_until
from raw import long, pack
from reference import as_zookeeper, serves

TIMED_OUT = 12
OUR_NAMES = ["-lock-", "-latch-", "__WRIT__", "__READ__"]
LAST = 2**31 - 1
COUNTERS = {"": 0, "/zookeeper": 0, "/zookeeper/quota": 0, "/line": LAST, "/permit": 0,
            "/permit/leases": LAST, "/queue": 0, "/queue/items": LAST, "/late": 0,
            "/late/items": LAST - 2**24 - 2}


def lock_command(servers, path, *options):
    return BUILD / "zabctl", "--server", servers.address, "lock", *options, path, "--"


@pytest.mark.parametrize("recipe", ["Lock", "ReadLock", "WriteLock"])
def test_zabctl_waits_behind_kazoo(trio, zk, top, lab, recipe):
    with getattr(zk, recipe)(top):
        assert run(*lock_command(trio, top, "--wait", 500), "true").returncode == TIMED_OUT
        waiter = lab.process(*lock_command(trio, top), "true").start()
        wait_until(lambda: len(zk.get_children(top)) == 2, "zabctl is in line")
    assert waiter.wait() == 0


@pytest.mark.parametrize("recipe", ["Lock", "ReadLock", "WriteLock"])
def test_kazoo_waits_behind_zabctl_if_it_is_given_our_names(trio, zk, top, lab, recipe):
    holder = lab.process(*lock_command(trio, top), "sh", "-c", "echo holding; cat").start()
    holder.wait_for("holding")
    zk.sync(top)
    lock = getattr(zk, recipe)(top, extra_lock_patterns=OUR_NAMES)
    assert not lock.acquire(blocking=False)
    assert holder.wait() == 0
    assert lock.acquire(timeout=PATIENCE)


def snapshot():
    """ZooKeeper's, of open and empty znodes that have had so many children."""
    def znode(path, counter):
        return pack(path, "", long(-1), *[long(0)] * 4, 0, counter, 0, long(0), long(0))
    body = pack(b"ZKSN", 2, long(-1), 0, 0, *(znode(*each) for each in COUNTERS.items()), "/")
    return body + struct.pack(">q", zlib.adler32(body)) + pack("/")


@pytest.fixture(scope="module")
def exhausted(tmp_path_factory):
    made = Lab(tmp_path_factory.mktemp("exhausted"))
    try:
        server = as_zookeeper(made.server())
        (server.data / "version-2").mkdir()
        (server.data / "version-2/snapshot.0").write_bytes(snapshot())
        server.start()
        wait_until(lambda: serves(server), "ZooKeeper serves")
        yield server
    finally:
        made.close()


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    program = tmp_path_factory.mktemp("client") / "line_client"
    built = run("cc", "-pthread", f"-I{ROOT}/include", ROOT / "test/interop/line_client.c",
                f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lzab", "-o", program)
    assert built.returncode == 0, built.stderr

    def ask(server, path, kind, pace="in-turn"):
        done = run(program, server.address, path, kind, pace)
        assert done.returncode == 0, done
        return done.stdout.split()
    return ask


@pytest.mark.parametrize("kind", ["lock", "leader", "write", "permit"])
def test_claims_at_the_last_number_never_hold_together(exhausted, outcomes, connect, kind):
    path = "/permit" if kind == "permit" else "/line"
    assert outcomes(exhausted, path, kind) == ["ZAB_OK", "ZAB_ETOOBIG", "ZAB_ETOOBIG"]
    together = sorted(outcomes(exhausted, path, kind, "at-once"))
    assert together in (["ZAB_ETOOBIG"] * 3, ["ZAB_ETOOBIG", "ZAB_ETOOBIG", "ZAB_OK"])
    assert connect(exhausted).get_children("/permit/leases" if kind == "permit" else path) == []


def test_a_queue_on_zookeeper_stops_before_its_numbers_repeat(exhausted, outcomes, connect):
    assert outcomes(exhausted, "/queue", "put") == ["ZAB_ETOOBIG"] * 3
    assert connect(exhausted).get_children("/queue/items") == []
    assert outcomes(exhausted, "/late", "put") == ["ZAB_OK", "ZAB_OK", "ZAB_ETOOBIG"]


def test_a_queue_goes_on_once_it_has_moved_to_zabd(exhausted, outcomes, connect, lab):
    """This comes last, since it stops ZooKeeper."""
    assert outcomes(exhausted, "/queue", "put") == ["ZAB_ETOOBIG"] * 3
    exhausted.stop()
    server = lab.server()
    (server.data / "myid").unlink()
    done = run(BUILD / "zabctl", "import", exhausted.data, server.data)
    assert done.returncode == 0, done
    Ensemble([server]).start()
    assert outcomes(server, "/queue", "put") == ["ZAB_OK"] * 3
    assert sorted(connect(server).get_children("/queue/items")) == [
        f"item-{LAST + n}" for n in range(3)]
