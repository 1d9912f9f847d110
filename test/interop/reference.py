"""ZooKeeper, to compare with. It is a harness Server with another command.

It is Debian's, unless ZOOKEEPER_CLASSPATH names the jars of another release.
"""
import os
import socket

from harness import HOST, wait_until

JARS = os.environ.get("ZOOKEEPER_CLASSPATH",
                      "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-nop.jar")
JAVA = ["java", "-Xmx512m", "-Xms32m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
        "-XX:-UsePerfData", "-Dzookeeper.admin.enableServer=false", "-Dzookeeper.forceSync=no",
        "-Dzookeeper.extendedTypesEnabled=true", "-Dzookeeper.preAllocSize=1024",
        "-Dzookeeper.fips-mode=false"]


def as_zookeeper(server, *properties):
    """Makes a server that has not started run ZooKeeper. A property is "name=value"."""
    server.command = [*JAVA, *(f"-D{setting}" for setting in properties), "-cp", JARS,
                      "org.apache.zookeeper.server.quorum.QuorumPeerMain", str(server.config)]
    return server


def serves(server):
    """While it starts, ZooKeeper may leave a word unanswered for good, hence the short wait."""
    try:
        with socket.create_connection((HOST, server.port), 1) as link:
            link.sendall(b"srvr")
            return b"Mode: " in b"".join(iter(lambda: link.recv(8192), b""))
    except OSError:
        return False


def release(server):
    """Such as (3, 8), of a server that serves."""
    return tuple(int(part) for part in server.figure("Zookeeper version").split(".")[:2])


def zookeeper(lab, *lines, properties=()):
    """A standalone ZooKeeper that serves, with these lines in its zoo.cfg. The lab ends it."""
    server = as_zookeeper(lab.server(*lines), *properties).start()
    wait_until(lambda: serves(server), "ZooKeeper serves")
    return server
