import java.io.FileInputStream;
import java.security.cert.CertificateFactory;
import java.security.cert.X509Certificate;
import java.util.Arrays;
import org.apache.zookeeper.*;
import org.apache.zookeeper.client.ZKClientConfig;

/** ZooKeeper's client over each version of TLS. Arguments: SERVER KEY_STORE TRUST_STORE LEAF. */
public class TlsClient {
    public static void main(String[] arguments) throws Exception {
        X509Certificate leaf = (X509Certificate) CertificateFactory.getInstance("X.509")
            .generateCertificate(new FileInputStream(arguments[3]));
        String subject = leaf.getSubjectX500Principal().getName();
        for (String version : new String[] {"TLSv1.2", "TLSv1.3"}) {
            ZKClientConfig config = new ZKClientConfig();
            config.setProperty("zookeeper.client.secure", "true");
            config.setProperty("zookeeper.clientCnxnSocket", ClientCnxnSocketNetty.class.getName());
            config.setProperty("zookeeper.ssl.keyStore.location", arguments[1]);
            config.setProperty("zookeeper.ssl.trustStore.location", arguments[2]);
            config.setProperty("zookeeper.ssl.protocol", version);
            config.setProperty("zookeeper.ssl.enabledProtocols", version);
            if (version.equals("TLSv1.3")) {
                config.setProperty("zookeeper.ssl.ciphersuites", "TLS_AES_128_GCM_SHA256");
            }
            ZooKeeper zk = new ZooKeeper(arguments[0], 20000, event -> { }, config);
            byte[] value = new byte[500000];
            Arrays.fill(value, (byte) 7);
            String path = zk.create("/" + version, value, ZooDefs.Ids.CREATOR_ALL_ACL,
                                    CreateMode.EPHEMERAL);
            String id = zk.getACL(path, null).get(0).getId().getId();
            System.out.println(version + " " + Arrays.equals(value, zk.getData(path, false, null))
                               + " " + (id.equals(subject) ? "same subject" : id + " " + subject));
        }
        Runtime.getRuntime().halt(0);
    }
}
