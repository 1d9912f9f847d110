import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;

/** Curator's side of a contest with claimant.c, which has the commands. */
final class Claimant {
    private static final int PERMITS = 2;

    private final CuratorFramework client;
    private final Map<String, CountDownLatch> drops = new HashMap<>();

    Claimant(CuratorFramework client) {
        this.client = client;
    }

    void run() throws Exception {
        System.out.println("ready");
        for (String line; !(line = Driver.INPUT.readLine()).equals("end"); ) {
            String[] words = line.split(" ");
            if (words[0].equals("take")) {
                CountDownLatch drop = new CountDownLatch(1);
                drops.put(words[1], drop);
                new Thread(() -> hold(words[1], words[2], words[3], drop)).start();
            } else {
                drops.remove(words[1]).countDown();
            }
        }
    }

    /** Curator's locks belong to the thread that took them. */
    private void hold(String name, String kind, String path, CountDownLatch drop) {
        try {
            AutoCloseable held = take(name, kind, path);
            System.out.println("holds " + name);
            drop.await();
            held.close();
        } catch (Exception failure) {
            failure.printStackTrace();
            System.out.println("failed " + name);
        }
    }

    private AutoCloseable take(String name, String kind, String path) throws Exception {
        return switch (kind) {
            case "leader" -> lead(new LeaderLatch(client, path, name));
            case "lock" -> acquire(new InterProcessMutex(client, path));
            case "read" -> acquire(new InterProcessReadWriteLock(client, path).readLock());
            case "write" -> acquire(new InterProcessReadWriteLock(client, path).writeLock());
            case "permit" -> new InterProcessSemaphoreV2(client, path, PERMITS).acquire();
            default -> throw new IllegalArgumentException(kind);
        };
    }

    private static AutoCloseable lead(LeaderLatch latch) throws Exception {
        latch.start();
        latch.await();
        return latch;
    }

    private static AutoCloseable acquire(InterProcessLock lock) throws Exception {
        lock.acquire();
        return lock::release;
    }
}
