import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.retry.RetryForever;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.client.ConnectStringParser;
import org.apache.zookeeper.client.HostProvider;

/** One Curator client on each server. The test lists the ensemble's leader first. */
final class Clients implements AutoCloseable {
    static final int PATIENCE_SECONDS = 40; // below the harness's, so that the cause is printed

    final String servers;
    final List<CuratorFramework> all = new ArrayList<>();
    final List<Throwable> errors = new CopyOnWriteArrayList<>(); // of Curator's background work
    private final List<ConnectionState> statesOfFirst = new CopyOnWriteArrayList<>();

    /** ZooKeeper's own provider shuffles, which could leave the leader without a client. */
    private static final class InTurn implements HostProvider {
        private final List<InetSocketAddress> addresses;
        private int turn;

        InTurn(String servers, int first) {
            addresses = new ConnectStringParser(servers).getServerAddresses();
            turn = first;
        }

        @Override
        public int size() {
            return addresses.size();
        }

        @Override
        public InetSocketAddress next(long spinDelay) {
            InetSocketAddress address = addresses.get(turn++ % size());
            return new InetSocketAddress(address.getHostString(), address.getPort());
        }

        @Override
        public void onConnected() {}

        @Override
        public boolean updateServerList(Collection<InetSocketAddress> list, InetSocketAddress at) {
            return false;
        }
    }

    Clients(String servers) throws Exception {
        this.servers = servers;
        for (int i = 0; i < servers.split(",").length; i++) {
            HostProvider hosts = new InTurn(servers, i);
            all.add(CuratorFrameworkFactory.builder()
                    .connectString(servers)
                    .sessionTimeoutMs(60_000)
                    .retryPolicy(new RetryForever(50))
                    .zookeeperFactory((list, timeout, watcher, readOnly) ->
                            new ZooKeeper(list, timeout, watcher, readOnly, hosts))
                    .build());
        }
        get(0).getConnectionStateListenable().addListener((c, state) -> statesOfFirst.add(state));
        for (CuratorFramework client : all) {
            client.getUnhandledErrorListenable().addListener((what, error) -> errors.add(error));
            client.start();
        }
        for (CuratorFramework client : all) {
            check(client.blockUntilConnected(PATIENCE_SECONDS, TimeUnit.SECONDS), "it connects");
        }
    }

    CuratorFramework get(int index) {
        return all.get(index);
    }

    /** Has the test kill the leader, and waits until that server's client has moved on. */
    void killLeader() throws Exception {
        System.out.println("kill the leader");
        check(Driver.INPUT.readLine().equals("killed"), "the test answers");
        await(() -> statesOfFirst.contains(ConnectionState.RECONNECTED), "it reconnects");
        check(!statesOfFirst.contains(ConnectionState.LOST), "its session survives");
    }

    @Override
    public void close() {
        all.parallelStream().forEach(CuratorFramework::close);
    }

    static void check(boolean holds, String what) {
        if (!holds) {
            throw new AssertionError("expected that " + what);
        }
    }

    static void await(Callable<Boolean> condition, String what) throws Exception {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(PATIENCE_SECONDS);
        while (!condition.call()) {
            check(System.nanoTime() - deadline < 0, what + " in time");
            LockSupport.parkNanos(10_000_000);
        }
    }
}
