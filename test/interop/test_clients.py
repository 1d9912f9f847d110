"""ZooKeeper's own Java and C clients, unchanged, against three servers."""
import os
import re

from harness import ROOT, run, wait_until


def test_zkcli(trio, zk, top):
    commands = f"""
        create {top}/a one
        create -s -e {top}/a/s- two
        addWatch -m PERSISTENT_RECURSIVE {top}
        set {top}/a three
        get -s {top}/a
        ls {top}/a
        addauth digest user:password
        setAcl {top}/a auth::cdrwa,world:anyone:r
        getAcl {top}/a
        sync {top}
        create {top}/b
        create {top}/b/c
        deleteall {top}/b
        get {top}/b
        quit
    """
    done = run("/usr/share/zookeeper/bin/zkCli.sh", "-server", trio.address,
               input=re.sub(r"^\s+", "", commands, flags=re.M))
    output = done.stdout + done.stderr
    for expected in (f"Created {top}/a/s-0000000000", f"type:NodeDataChanged path:{top}/a",
                     "three\n", "dataVersion = 1", "numChildren = 1", "[s-0000000000]",
                     "'digest,'user:tpUq/4Pn5A64fVZyQ0gOJ8ZWqkY=", "Sync is OK",
                     f"Node does not exist: {top}/b"):
        assert expected in output
    zk.sync(top)
    assert zk.get_children(top) == ["a"]
    assert zk.get(f"{top}/a")[0] == b"three"
    assert zk.get_children(f"{top}/a") == []


def test_the_c_library_works_and_moves_with_its_watches(lab, connect):
    program = lab.folder / "c_client"
    built = run(*os.environ.get("CC", "cc").split(), ROOT / "test/interop/c_client.c", "-o",
                program, "-pthread", "-lzookeeper_mt")
    assert built.returncode == 0, built.stderr
    ensemble = lab.ensemble().start()
    zk = connect(ensemble)
    zk.create("/chroot")
    zk.stop()

    client = lab.process(program, ensemble.address, "/chroot").start()
    wait_until(lambda: "connected to" in client.output() or not client.running(), "it is halfway")
    port = int(re.search(r"connected to (\d+)", client.output())[1])
    next(server for server in ensemble.servers if server.port == port).kill()
    ensemble.leader()
    client.child.stdin.write(b"\n")
    assert client.wait() == 0
