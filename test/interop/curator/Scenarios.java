import java.io.ByteArrayInputStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.api.transaction.TransactionOp;
import org.apache.curator.framework.recipes.cache.ChildData;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderLatchListener;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.nodes.PersistentNode;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.data.Stat;
import org.apache.zookeeper.server.quorum.flexible.QuorumMaj;

/** Curator's recipes, each across a kill of the ensemble's leader. A failure is thrown. */
final class Scenarios {
    private static final int ROUNDS = 20; // by each client, before the kill and again after it

    private final Clients clients;
    private final CuratorFramework moved; // starts on the leader
    private final CuratorFramework other;

    private interface Round {
        void run(CuratorFramework client) throws Exception;
    }

    Scenarios(Clients clients) {
        this.clients = clients;
        moved = clients.get(0);
        other = clients.get(1);
    }

    void run(String name) throws Exception {
        switch (name) {
            case "mutex" -> mutex();
            case "latch" -> latch();
            case "cache" -> cache();
            case "persistent_node" -> persistentNode();
            case "transactions" -> transactions();
            case "containers" -> containers();
            case "ensemble_tracker" -> ensembleTracker();
            default -> throw new IllegalArgumentException(name);
        }
    }

    /** Every client repeats the round on a thread of its own, while the leader is killed. */
    private void repeatAcrossKill(Round round) throws Exception {
        AtomicBoolean stop = new AtomicBoolean();
        Map<FutureTask<Void>, AtomicInteger> workers = new ConcurrentHashMap<>();
        for (CuratorFramework client : clients.all) {
            AtomicInteger rounds = new AtomicInteger();
            FutureTask<Void> worker = new FutureTask<>(() -> {
                for (; !stop.get(); rounds.incrementAndGet()) {
                    round.run(client);
                }
                return null;
            });
            workers.put(worker, rounds);
            new Thread(worker).start();
        }
        try {
            awaitRounds(workers);
            clients.killLeader();
            awaitRounds(workers);
        } finally {
            stop.set(true);
        }
        for (FutureTask<Void> worker : workers.keySet()) {
            worker.get(Clients.PATIENCE_SECONDS, TimeUnit.SECONDS);
        }
        sync(other);
    }

    private static void awaitRounds(Map<FutureTask<Void>, AtomicInteger> workers) throws Exception {
        workers.values().forEach(rounds -> rounds.set(0));
        Clients.await(() -> {
            for (FutureTask<Void> worker : workers.keySet()) {
                if (worker.isDone()) {
                    worker.get(); // throws what ended it
                }
            }
            return workers.values().stream().allMatch(rounds -> rounds.get() >= ROUNDS);
        }, "every client makes progress");
    }

    /** Curator's sync does not block, so a write takes its place. */
    private static void sync(CuratorFramework client) throws Exception {
        client.create().orSetData().forPath("/sync");
    }

    private static byte[] bytes(int number) {
        return Integer.toString(number).getBytes();
    }

    private static int number(byte[] data) {
        return Integer.parseInt(new String(data));
    }

    private List<String> children(String path) throws Exception {
        try {
            return other.getChildren().forPath(path);
        } catch (KeeperException.NoNodeException swept) {
            return List.of();
        }
    }

    private void mutex() throws Exception {
        InterProcessMutex kept = new InterProcessMutex(moved, "/kept");
        InterProcessMutex rival = new InterProcessMutex(other, "/kept");
        kept.acquire();
        other.create().forPath("/count", bytes(0));
        AtomicInteger inside = new AtomicInteger();
        AtomicInteger entries = new AtomicInteger();
        repeatAcrossKill(client -> {
            InterProcessMutex mutex = new InterProcessMutex(client, "/mutex");
            mutex.acquire();
            Clients.check(inside.incrementAndGet() == 1, "one client holds the mutex");
            int count = number(client.getData().forPath("/count"));
            Clients.check(count == entries.getAndIncrement(), "it sees the last holder's write");
            client.setData().forPath("/count", bytes(count + 1));
            inside.decrementAndGet();
            mutex.release();
        });
        Clients.check(children("/mutex").isEmpty(), "no contender is left behind");
        Clients.check(!rival.acquire(100, TimeUnit.MILLISECONDS), "a mutex stays held");
        kept.release();
        Clients.check(rival.acquire(Clients.PATIENCE_SECONDS, TimeUnit.SECONDS), "it passes on");
    }

    private void latch() throws Exception {
        Set<LeaderLatch> leading = ConcurrentHashMap.newKeySet();
        AtomicBoolean overlapped = new AtomicBoolean();
        List<LeaderLatch> latches = new ArrayList<>();
        for (CuratorFramework client : clients.all) {
            LeaderLatch latch = new LeaderLatch(client, "/latch", "latch" + latches.size());
            latch.addListener(new LeaderLatchListener() {
                @Override
                public void isLeader() {
                    leading.add(latch);
                    overlapped.compareAndSet(false, leading.size() > 1);
                }

                @Override
                public void notLeader() {
                    leading.remove(latch);
                }
            });
            latches.add(latch);
            latch.start();
            Clients.await(() -> children("/latch").size() == latches.size(), "it stands");
        }
        Clients.await(() -> leading.contains(latches.get(0)), "the first to stand leads");
        clients.killLeader();
        for (LeaderLatch latch : latches) {
            Clients.await(() -> leading.contains(latch), latch.getId() + " leads in its turn");
            Clients.check(latch.getLeader().getId().equals(latch.getId()), "the tree agrees");
            leading.remove(latch);
            latch.close();
        }
        Clients.check(!overlapped.get(), "one latch leads at a time");
        Clients.await(() -> children("/latch").isEmpty(), "no candidate is left behind");
    }

    private void cache() throws Exception {
        other.create().forPath("/cache");
        List<CuratorCache> caches = new ArrayList<>();
        for (CuratorFramework client : clients.all) {
            caches.add(CuratorCache.build(client, "/cache"));
        }
        caches.forEach(CuratorCache::start);
        Random random = new Random(1);
        AtomicInteger changes = new AtomicInteger();
        repeatAcrossKill(client -> {
            // Each branch soon falls out of use, so that no later event mends a missed one.
            int change = changes.getAndIncrement();
            String path = "/cache/" + (change / 30 + random.nextInt(2)) + "/" + random.nextInt(4);
            try {
                if (random.nextInt(3) == 0) {
                    client.delete().forPath(path);
                } else {
                    client.create().orSetData().creatingParentsIfNeeded()
                            .forPath(path, bytes(change));
                }
            } catch (KeeperException.NoNodeException | KeeperException.NodeExistsException raced) {
                return;
            }
        });
        Map<String, String> tree = new TreeMap<>();
        read("/cache", tree);
        Clients.check(tree.size() > 5, "the tree has grown");
        for (CuratorCache cache : caches) {
            Clients.await(() -> {
                Map<String, String> cached = new TreeMap<>();
                cache.stream().forEach(node -> cached.put(node.getPath(), describe(node)));
                return cached.equals(tree);
            }, "cache " + caches.indexOf(cache) + " equals the tree");
            cache.close();
        }
    }

    private void read(String path, Map<String, String> tree) throws Exception {
        Stat stat = new Stat();
        byte[] data = other.getData().storingStatIn(stat).forPath(path);
        tree.put(path, describe(new ChildData(path, stat, data)));
        for (String child : children(path)) {
            read(path + "/" + child, tree);
        }
    }

    private static String describe(ChildData node) {
        return new String(node.getData()) + " at " + node.getStat().getMzxid();
    }

    private void persistentNode() throws Exception {
        String path = "/service/instance";
        long session = moved.getZookeeperClient().getZooKeeper().getSessionId();
        PersistentNode node =
                new PersistentNode(moved, CreateMode.EPHEMERAL, false, path, bytes(7));
        node.start();
        Clients.check(node.waitForInitialCreate(Clients.PATIENCE_SECONDS, TimeUnit.SECONDS),
                "it is created");
        long created = moved.checkExists().forPath(path).getCzxid();
        clients.killLeader();
        sync(other);
        Clients.check(other.checkExists().forPath(path).getCzxid() == created, "it survives");

        other.delete().forPath(path);
        Clients.await(() -> other.checkExists().forPath(path) != null, "it is created again");
        Stat stat = new Stat();
        Clients.check(number(other.getData().storingStatIn(stat).forPath(path)) == 7
                && stat.getEphemeralOwner() == session, "its data and owner are the same");
        node.close();
        Clients.await(() -> other.checkExists().forPath(path) == null, "it goes when closed");
    }

    /** Each transaction leaves a receipt and moves a coin; a stale version fails it midway. */
    private void transactions() throws Exception {
        for (String path : List.of("/from", "/to", "/receipts")) {
            other.create().forPath(path, bytes(0));
        }
        for (CuratorFramework client : clients.all) {
            sync(client);
        }
        Set<String> acknowledged = ConcurrentHashMap.newKeySet();
        AtomicInteger attempts = new AtomicInteger();
        AtomicInteger refusals = new AtomicInteger();
        repeatAcrossKill(client -> {
            Stat stat = new Stat();
            int coins = number(client.getData().storingStatIn(stat).forPath("/to")) + 1;
            String receipt = "r" + attempts.incrementAndGet();
            TransactionOp op = client.transactionOp();
            try {
                client.transaction().forOperations(
                        op.create().forPath("/receipts/" + receipt),
                        op.setData().forPath("/from", bytes(-coins)),
                        op.setData().withVersion(stat.getVersion()).forPath("/to", bytes(coins)));
                acknowledged.add(receipt);
            } catch (KeeperException.BadVersionException stale) {
                refusals.incrementAndGet();
            } catch (KeeperException.NodeExistsException repeatedAfterLostReply) {
                acknowledged.add(receipt);
            }
            Thread.sleep(2); // keeps the list of receipts short
        });
        int coins = acknowledged.size();
        Clients.check(coins >= ROUNDS && refusals.get() > 0, "some commit and some are refused");
        for (CuratorFramework client : clients.all) {
            sync(client);
            Set<String> receipts = Set.copyOf(client.getChildren().forPath("/receipts"));
            Clients.check(receipts.equals(acknowledged),
                    "the receipts are those of the transactions that committed");
            Clients.check(number(client.getData().forPath("/to")) == coins
                    && number(client.getData().forPath("/from")) == -coins, "the books balance");
        }
    }

    private void containers() throws Exception {
        InterProcessMutex held = new InterProcessMutex(moved, "/held/lock");
        InterProcessMutex emptied = new InterProcessMutex(moved, "/emptied/inner/lock");
        held.acquire();
        emptied.acquire();
        clients.killLeader();
        sync(other);
        Clients.check(children("/emptied/inner/lock").size() == 1, "the parents were created");
        emptied.release();
        Clients.await(() -> other.checkExists().forPath("/emptied") == null, "the parents go");
        Clients.check(children("/held/lock").size() == 1, "parents in use stay");
    }

    /** The tracker parses /zookeeper/config as here, and dials the client addresses in it. */
    private void ensembleTracker() throws Exception {
        clients.killLeader();
        sync(moved);
        Clients.check(clients.errors.isEmpty(), "the tracker meets no error: " + clients.errors);
        Properties lines = new Properties();
        lines.load(new ByteArrayInputStream(moved.getConfig().forEnsemble()));
        Clients.check(new QuorumMaj(lines).getVotingMembers().size() == 3, "it lists three voters");
        String listed = moved.getZookeeperClient().getCurrentConnectionString();
        Clients.check(Set.of(listed.split(",")).equals(Set.of(clients.servers.split(","))),
                listed + " still names every server");
    }
}
