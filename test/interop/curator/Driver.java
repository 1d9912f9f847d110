import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Runs the scenario that each line "NAME SERVERS" of its input names, for test_curator.py. */
final class Driver {
    static final BufferedReader INPUT = new BufferedReader(new InputStreamReader(System.in));

    public static void main(String[] arguments) throws Exception {
        for (String line; (line = INPUT.readLine()) != null; ) {
            String[] words = line.split(" ");
            try (Clients clients = new Clients(words[1])) {
                if (words[0].equals("claimant")) {
                    new Claimant(clients.get(0)).run();
                } else {
                    new Scenarios(clients).run(words[0]);
                }
                System.out.println("passed " + words[0]);
            } catch (Exception | AssertionError failure) {
                failure.printStackTrace();
                System.out.println("failed " + words[0]);
            }
        }
        System.exit(0);
    }
}
