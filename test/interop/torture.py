"""Runs three zabd processes under faults while clients record a history, and then checks it."""
import argparse
import pickle
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from random import Random, randrange

import checker
import raw
import workload
from faults import HUNG, Links, Machine, Network, Periodic
from harness import Lab, wait_until

PROCESS_FAULTS = ["kill a follower", "kill the leader", "kill all", "pause a follower",
                  "pause the leader"]
PARTITIONS = ["isolate a follower", "isolate the leader", "cut one link", "cut one way"]
SLOW_DISKS = ["slow a follower's disk", "slow the leader's disk", "slow all disks",
              "hang a follower's disk", "hang the leader's disk"]
BAD_LINKS = ["thin a follower's links", "thin all links", "silence a follower's links",
             "silence all links", "reset a follower's links", "reset the leader's links"]
FAULTS = [*PROCESS_FAULTS, *PARTITIONS, *SLOW_DISKS, *BAD_LINKS, "fill a disk", "flip bits"]
KINDS = ["write", "append", "increment", "read", "sync and read", "lock", "fenced write"]
WANTED = {**dict.fromkeys(FAULTS, 1), **{f"{kind} ok": 200 for kind in KINDS}, "lock ok": 20,
          "increment refused": 1, "fenced write refused": 1, "epochs": 3, "snapshots": 6}


class Torture:
    def __init__(self, lab, network, seed):
        self.network, self.ensemble = network, network.ensemble
        self.servers = self.ensemble.servers
        self.disks = [Machine.of(lab, server) for server in self.servers]
        self.random = Random(seed)
        kinds = [workload.Mixer] * 6 + [workload.Locker] * 3
        self.clients = [kind(f"c{n}", self.servers, Random(f"{seed} {n}"))
                        for n, kind in enumerate(kinds)]
        self.counts = Counter()
        self.snapshots = set()

    @contextmanager
    def killed(self, members):
        victims = [self.servers[member] for member in members]
        for server in victims:
            server.send_signal(signal.SIGKILL)
        assert all(server.wait() == -signal.SIGKILL for server in victims)
        yield
        for server in victims:
            server.start()

    @contextmanager
    def paused(self, member):
        server = self.servers[member]
        server.send_signal(signal.SIGSTOP)
        status = Path(f"/proc/{server.child.pid}/status")
        wait_until(lambda: "State:\tT" in status.read_text(), "it has stopped")
        yield
        server.send_signal(signal.SIGCONT)

    @contextmanager
    def cut(self, pairs):
        directions = [self.network.directions[pair] for pair in pairs]
        for direction in directions:
            direction.stalls = 0
            direction.open.clear()
        wait_until(lambda: any(direction.stalls for direction in directions), "traffic is held up")
        yield
        for direction in directions:
            direction.open.set()

    @contextmanager
    def filled(self, member):
        server, disk = self.servers[member], self.disks[member]
        earlier = len(server.output())
        disk.full = True
        assert server.wait() == 1
        assert re.search("is halted: .*No space left on device", server.output()[earlier:])
        yield
        disk.full = False
        server.start()

    @contextmanager
    def slowed(self, members, flush_ms):
        disks = [self.disks[member] for member in members]
        for disk in disks:
            disk.slowed, disk.flush_ms = 0, flush_ms
        wait_until(lambda: any(disk.slowed for disk in disks), "a flush is held up")
        yield
        for disk in disks:
            disk.flush_ms = 0

    @contextmanager
    def thinned(self, links):
        links.limit(self.random.choice([0.5, 2, 8]))
        yield
        links.limit(None)

    @contextmanager
    def flipped(self, pair):
        direction = self.network.directions[pair]
        with Periodic(0.2, setattr, direction, "flip_in", workload.PADDING[:16].encode()):
            yield
        direction.flip_in = None

    def bad_links(self, name, members):
        links = Links([direction for pair, direction in self.network.directions.items()
                       if set(pair) & set(members)])
        if name.startswith("thin"):
            return self.thinned(links)
        if name.startswith("silence"):
            seconds = self.random.choice([0.3, 0.8, 1.5])
            return Periodic(2 * seconds, links.silence, seconds)
        return Periodic(self.random.choice([0.1, 0.5, 2]), links.reset)

    def fault(self, name, leader):
        """Members are drawn by role, so that a seed's schedule does not depend on who leads."""
        follower = (leader + self.random.choice([1, 2])) % 3
        one, other = ((leader + step) % 3 for step in self.random.sample(range(3), 2))
        member = leader if "leader" in name else follower
        members = range(3) if "all" in name.split() else [member]
        if name in BAD_LINKS:
            return self.bad_links(name, members)
        if name.startswith("slow"):
            return self.slowed(members, self.random.choice([100, 250, 750, 2500]))
        if name.startswith("hang"):
            return self.slowed(members, HUNG)
        if name.startswith("flip"):
            return self.flipped((leader, follower))
        if name.startswith("kill"):
            return self.killed(members)
        if name.startswith("pause"):
            return self.paused(member)
        if name.startswith("isolate"):
            return self.cut([pair for pair in self.network.directions if member in pair])
        if name.startswith("cut"):
            return self.cut([(one, other)] + [(other, one)] * (name == "cut one link"))
        return self.filled(one)

    def strike(self, name):
        """Some process faults come in the middle of a partition or of slowness."""
        names = [name]
        if name in PROCESS_FAULTS and self.random.random() < 0.5:
            names.insert(0, self.random.choice(PARTITIONS + SLOW_DISKS + BAD_LINKS))
        leader = self.servers.index(self.ensemble.leader())
        with ExitStack() as faults:
            for each in names:
                faults.enter_context(self.fault(each, leader))
                gradual = each in SLOW_DISKS + BAD_LINKS
                time.sleep(self.random.choice([1.5, 3.5, 7] if gradual else [0.1, 0.7, 1.5, 3.5]))
        self.counts.update(names)
        return " + ".join(names)

    def recover(self, running):
        """Every member must serve again, and every client be answered."""
        since = time.monotonic()

        def served():
            for future in running:
                assert not future.done(), future.result()
            for server in self.servers:
                assert server.running(), f"a member has exited: see {server.log}"
            return all(any(since < op.start and op.outcome != checker.UNKNOWN
                           for op in client.ops[-20:]) for client in self.clients)
        wait_until(served, "every client is served")
        self.ensemble.leader()
        for server in self.servers:
            self.snapshots.update(server.data.glob("zab-snapshot.*.*"))
        time.sleep(self.random.uniform(0, 1.5))

    def run(self, seconds):
        """Deals the faults like cards, and each at least once."""
        workload.prepare(self.ensemble.start().leader())
        stop, began, deck = threading.Event(), time.monotonic(), []
        with ThreadPoolExecutor(len(self.clients)) as pool:
            running = [pool.submit(client.run, stop) for client in self.clients]
            try:
                self.recover(running)
                while time.monotonic() < began + seconds or set(FAULTS) - set(self.counts):
                    deck = deck or self.random.sample(FAULTS, len(FAULTS))
                    struck = self.strike(deck.pop())
                    self.recover(running)
                    sent = sum(len(client.ops) for client in self.clients)
                    print(f"{time.monotonic() - began:5.0f} s {sent:8} operations  {struck}",
                          flush=True)
            finally:
                stop.set()
        for future in running:
            future.result()
        link = raw.Raw(self.ensemble.leader().port)
        with closing(link):
            link.handshake()
            time.sleep(2 * workload.TIMEOUT_MS / 1000)  # the last writes land, and sessions expire
            wait_until(lambda: link.call(raw.EXISTS, workload.LOCK, False).error,
                       "the lock expires")
        return workload.gather(self.clients, self.servers)

    def summarise(self, history):
        counts = self.counts + Counter(f"{op.kind} {op.outcome}" for op in history.ops)
        counts["epochs"] = len({entry.zxid >> 32 for entry in history.journal})
        counts["snapshots"] = len(self.snapshots)
        print(f"\n{'':16}{'ok':>9}{'refused':>9}{'unknown':>9}")
        for kind in KINDS:
            print(f"{kind:16}" + "".join(f"{counts[f'{kind} {outcome}']:9}"
                                         for outcome in ("ok", "refused", "unknown")))
        print("\n" + ", ".join(f"{name}: {counts[name]}" for name in FAULTS))
        print(f"{len(history.ops)} operations in {len({op.session for op in history.ops})} "
              f"sessions, {len(history.journal)} writes applied in {counts['epochs']} epochs, "
              f"{counts['snapshots']} snapshots seen")
        return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--seed", type=int, default=randrange(1 << 32))
    parser.add_argument("--folder", default="/var/tmp", help="a place on a real disk")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    lab = Lab(Path(tempfile.mkdtemp(prefix="zab-torture-", dir=options.folder)))
    print(f"seed {options.seed}; a failure leaves its logs in {lab.folder}", flush=True)
    try:
        with closing(Network(lab, "snapSizeLimitInKb=64")) as network:
            torture = Torture(lab, network, options.seed)
            history = torture.run(options.seconds)
    finally:
        for process in lab.processes:
            process.kill()
    found = checker.violations(history) + checker.shortfalls(torture.summarise(history), WANTED)
    if found:
        (lab.folder / "history.pickle").write_bytes(pickle.dumps(history))
        return "\n".join([*found[:20], f"FAILED with seed {options.seed}: {len(found)} violations"])
    shutil.rmtree(lab.folder)
    print(f"passed with seed {options.seed}: no violation, and the three trees are equal")
    return 0


if __name__ == "__main__":
    sys.exit(main())
