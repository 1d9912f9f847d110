"""zabd and zabctl with TLS, against kazoo, the Java client and the remote session."""
import contextlib
import os
import re
import socket
import ssl
import threading
import time
import types
import urllib.request

import pytest
from cryptography import x509
from cryptography.x509.oid import NameOID
from kazoo.exceptions import NoAuthError
from kazoo.security import make_acl

from certificates import DAY, Authority
from harness import BUILD, HOST, PATIENCE, ROOT, Ensemble, free_port, run, wait_until
from raw import GET_DATA, request

PROGRAMS = BUILD / "test/tls"
VERSIONS = ["TLSv1.2", "TLSv1.3"]
NETTY = ["buffer", "codec", "common", "handler", "resolver", "transport", "transport-native-epoll",
         "transport-native-unix-common"]
ODD_SUBJECT = x509.Name(
    [x509.RelativeDistinguishedName([x509.NameAttribute(*pair) for pair in pairs]) for pairs in (
        [(NameOID.COUNTRY_NAME, "US")], [(NameOID.ORGANIZATION_NAME, "A, B")],
        [(NameOID.ORGANIZATIONAL_UNIT_NAME, ' #é=+"<;\\ '), (NameOID.USER_ID, "u")],
        [(NameOID.STREET_ADDRESS, "s")], [(NameOID.COMMON_NAME, "bob")],
        [(NameOID.EMAIL_ADDRESS, "a@b")])])


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pem")
    ours, theirs = Authority(folder, "ca"), Authority(folder, "other-ca")
    return types.SimpleNamespace(
        ca=ours.trust_store, server=ours.issue("server"), alice=ours.issue("alice"),
        admin=ours.issue("admin"), odd=ours.issue("odd", subject=ODD_SUBJECT),
        locked=ours.issue("locked", password="open sesame"),
        misnamed=ours.issue("misnamed", hosts=[x509.DNSName("other.example")]),
        expired=ours.issue("expired", left=-DAY), untrusted=theirs.issue("untrusted"))


def stores(key_store, trust_store, prefix="ssl"):
    return [f"{prefix}.keyStore.location={key_store}",
            f"{prefix}.trustStore.location={trust_store}"]


def with_tls(server):
    server.command[0] = str(PROGRAMS / "zabd")
    return server


def serve(lab, pem, *lines, key_store=None):
    """A server with a plain port, and the secure one as its attribute `secure`."""
    port = free_port()
    server = with_tls(lab.server(f"secureClientPort={port}",
                                 *stores(key_store or pem.server, pem.ca), *lines))
    server.secure = types.SimpleNamespace(port=port, address=f"{HOST}:{port}")
    return Ensemble([server]).start().servers[0]


def tls_of(pem, key_store=None):
    """Options for kazoo."""
    own = {"certfile": str(key_store), "keyfile": str(key_store)} if key_store else {}
    return {"use_ssl": True, "ca": str(pem.ca), **own}


def context_of(pem, key_store=None):
    context = ssl.create_default_context(cafile=pem.ca)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if key_store:
        context.load_cert_chain(key_store)
    return context


def ask(port, context):
    """Says "ruok" inside TLS. The answer must end with TLS's own goodbye."""
    with socket.create_connection((HOST, port), PATIENCE) as plain, context.wrap_socket(
            plain, server_hostname=HOST, suppress_ragged_eofs=False) as link:
        link.sendall(b"ruok")
        return b"".join(iter(lambda: link.recv(100), b"")), link.version(), link.cipher()[0]


def zabctl(pem, address, *words, key_store=None, **variables):
    return run(PROGRAMS / "zabctl", "--server", address, "--trust-store", pem.ca, "--key-store",
               key_store or pem.alice, *words, env={**os.environ, **variables})


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_the_example_passes_the_kits_check(pem, version):
    done = run(PROGRAMS / "host", pem.server, pem.alice, pem.ca, version, "CN=alice")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("version", VERSIONS)
def test_kazoo_and_the_remote_session(lab, pem, connect, version):
    server = serve(lab, pem, f"ssl.enabledProtocols={version}")
    assert ask(server.secure.port, context_of(pem, pem.alice))[:2] == (b"imok", version)
    zk = connect(server.secure, timeout=60, **tls_of(pem, pem.alice))
    value = os.urandom(400000).hex()
    zk.create("/large", value.encode())
    assert zabctl(pem, server.secure.address, "get", "/large").stdout == value
    assert zabctl(pem, server.secure.address, "create", "/small", "v").returncode == 0
    # If replies shared a record, kazoo would find each later one only after its next ping.
    asked = [zk.get_async("/small") for _ in range(300)]
    assert [result.get(timeout=10)[0] for result in asked] == [b"v"] * 300
    status = zabctl(pem, f"localhost:{server.secure.port}", "status")
    assert status.returncode == 0 and "standalone" in status.stdout


def test_the_java_client_and_its_form_of_a_subject(lab, pem):
    server = serve(lab, pem)
    leaf = lab.folder / "leaf.crt"
    leaf.write_text(re.search("-----BEGIN CERT.*", pem.odd.read_text(), re.S)[0])
    jars = ":".join(f"/usr/share/java/{name}.jar" for name in (
        "zookeeper", "zookeeper-jute", "slf4j-api", "slf4j-nop",
        *(f"netty-{part}" for part in NETTY)))
    done = run("java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp",
               jars, ROOT / "test/interop/TlsClient.java", server.secure.address, pem.odd, pem.ca,
               leaf)
    assert done.stdout.splitlines() == [f"{v} true same subject" for v in VERSIONS], done.stderr


def test_x509_acls_and_the_super_user(lab, pem, connect):
    server = serve(lab, pem, "ssl.clientAuth=want", "X509AuthenticationProvider.superUser=CN=admin")
    alice, admin, other, nameless = (connect(server.secure, **tls_of(pem, store))
                                     for store in (pem.alice, pem.admin, pem.odd, None))
    alice.create("/own", b"v", acl=[make_acl("x509", "CN=alice", all=True)])
    assert alice.get("/own")[0] == admin.get("/own")[0] == b"v"
    for stranger in (other, nameless, connect(server)):
        with pytest.raises(NoAuthError):
            stranger.get("/own")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("store, cause", [
    ("misnamed", "mismatch"), ("expired", "expired"), ("untrusted", "issuer")])
def test_zabctl_refuses_a_bad_server(lab, pem, version, store, cause):
    server = serve(lab, pem, f"ssl.enabledProtocols={version}", key_store=getattr(pem, store))
    done = zabctl(pem, server.secure.address, "--timeout", "600", "create", "/a")
    assert done.returncode == 6 and cause in done.stderr
    status = zabctl(pem, f"localhost:{server.secure.port}", "status")
    assert status.returncode == 6 and cause in status.stdout


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("mode, store, cause", [
    ("need", None, "did not return a certificate"), ("need", "expired", "expired"),
    ("want", "untrusted", "issuer")])
def test_zabd_refuses_a_bad_client(lab, pem, version, mode, store, cause):
    server = serve(lab, pem, f"ssl.enabledProtocols={version}", f"ssl.clientAuth={mode}")
    with pytest.raises(OSError):
        ask(server.secure.port, context_of(pem, store and getattr(pem, store)))
    server.wait_for(cause)


def test_each_port_takes_only_its_own_kind(lab, pem):
    server = serve(lab, pem)
    plain = run(BUILD / "zabctl", "--server", server.secure.address, "--timeout", "600", "ls", "/")
    assert plain.returncode == 6 and "wants TLS" in plain.stderr
    server.wait_for("TLS: ")
    secure = zabctl(pem, server.address, "--timeout", "600", "ls", "/")
    assert secure.returncode == 6 and "plain one" in secure.stderr


def test_a_unified_port_takes_both(lab, pem, connect):
    server = with_tls(lab.server("client.portUnification=true", "ssl.clientAuth=none",
                                 f"ssl.keyStore.location={pem.locked}",
                                 "ssl.keyStore.password=open sesame",
                                 "ssl.ciphersuites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"))
    Ensemble([server]).start()
    assert ask(server.port, context_of(pem)) == (
        b"imok", "TLSv1.2", "ECDHE-ECDSA-AES128-GCM-SHA256")
    connect(server).create("/a", b"v")
    assert connect(server, **tls_of(pem)).get("/a")[0] == b"v"


def test_a_secure_port_alone_opens_no_plain_one(lab, pem):
    server = with_tls(lab.server(*stores(pem.server, pem.ca)))
    server.config.write_text(server.config.read_text().replace("clientPort", "secureClientPort"))
    server.start().wait_for(f"port {server.port} with TLS")
    assert "TLS is on" not in server.output()
    done = zabctl(pem, server.address, "ls", "/", key_store=pem.locked,
                  ZABCTL_KEY_PASSWORD="open sesame")
    assert done.stdout == "zookeeper\n"
    assert server.stop() == 0


def test_a_client_that_reads_late_gets_all(lab, pem, connect, dial):
    server = serve(lab, pem)
    connect(server).create("/large", bytes(900000))
    link = dial(server.secure, handshake=False)
    link.socket = context_of(pem, pem.alice).wrap_socket(link.socket, server_hostname=HOST)
    link.input, link.send = link.socket.makefile("rb"), link.socket.sendall
    link.handshake()
    link.send(b"".join(request(n, GET_DATA, "/large", False) for n in range(1, 21)))
    time.sleep(0.3)  # for the socket to fill; the test is right without it
    replies = (reply for reply in iter(link.reply, None) if reply.xid > 0)
    assert [next(replies).xid for _ in range(20)] == list(range(1, 21))


def test_a_host_serves_metrics_over_https(lab, pem):
    port = free_port()
    lab.process(PROGRAMS / "host", pem.server, pem.ca, port).start().wait_for("serving")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                         urllib.request.HTTPSHandler(
                                             context=context_of(pem, pem.alice)))
    with opener.open(f"https://{HOST}:{port}/metrics", timeout=PATIENCE) as page:
        assert b"# TYPE zab_" in page.read()


class Tap:
    """A relay on loopback that keeps all that passes."""

    def __init__(self, target):
        self.door = socket.create_server((HOST, free_port()))
        self.port = self.door.getsockname()[1]
        self.address = f"{HOST}:{self.port}"
        self.streams = []
        threading.Thread(target=self._accept, args=[target], daemon=True).start()

    def _accept(self, target):
        with contextlib.suppress(OSError):
            while True:
                near = self.door.accept()[0]
                with contextlib.suppress(ConnectionError):
                    far = socket.create_connection((HOST, target))
                    for ends in (near, far), (far, near):
                        threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        self.streams.append(seen := bytearray())
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                seen += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def close(self):
        self.door.shutdown(socket.SHUT_RDWR)
        self.door.close()


def ensemble_of(lab, pem, key_stores, *lines):
    """Each member reaches the others through taps, which it also returns."""
    ports = [free_port() for _ in key_stores]
    taps = [Tap(port) for port in ports]
    return Ensemble([with_tls(lab.server(
        *(f"server.{n + 1}={HOST}:{ports[n] if n == own else tap.port}"
          for n, tap in enumerate(taps)),
        *stores(store, pem.ca, "ssl.quorum"), *lines, number=own + 1))
        for own, store in enumerate(key_stores)]), taps


@pytest.mark.parametrize("is_secure", [True, False])
def test_a_capture_holds_no_value_or_password(lab, pem, connect, is_secure):
    """The peers have no secret, so only TLS hides their traffic. Without it, all is found."""
    ensemble, peer_taps = ensemble_of(lab, pem, [pem.server] * 3, f"sslQuorum={is_secure}",
                                      "client.portUnification=true", *stores(pem.server, pem.ca))
    tap = Tap(ensemble.start().followers()[0].port)
    zk = connect(tap, **(tls_of(pem, pem.alice) if is_secure else {}))
    zk.add_auth("digest", "user:a digest password")
    zk.create("/a", b"a telling value")
    assert zk.get("/a")[0] == b"a telling value"
    for taps, secrets in (([tap], [b"a digest password", b"a telling value", zk.client_id[1]]),
                          (peer_taps, [b"a telling value", zk.client_id[1]])):
        capture = b"".join(stream for each in taps for stream in each.streams)
        assert [secret in capture for secret in secrets] == [not is_secure] * len(secrets)
    zk.stop()
    for each in [tap, *peer_taps]:
        each.close()


@pytest.mark.parametrize("store, cause", [("misnamed", "mismatch"), ("untrusted", "issuer")])
def test_a_peer_with_a_bad_certificate_is_kept_out(lab, pem, store, cause):
    secret = lab.folder / "secret"
    secret.write_text("sixteen bytes or more")
    secret.chmod(0o600)
    ensemble, taps = ensemble_of(lab, pem, [getattr(pem, store), pem.server, pem.server],
                                 "sslQuorum=true", "foundWithMajority=true",
                                 f"peerSecretFile={secret}")
    odd, *others = (server.start() for server in ensemble.servers)
    Ensemble(others).leader()
    wait_until(lambda: cause in others[0].output(), "the cause is logged")
    assert odd.mode() is None
    for tap in taps:
        tap.close()


def check(program, folder, *lines):
    (folder / "zoo.cfg").write_text("\n".join([f"dataDir={folder}/data", *lines, ""]))
    return run(program, "--check", folder / "zoo.cfg")


@pytest.mark.parametrize("line, cause", [
    ("ssl.keyStore.type=JKS", "only PEM"), ("ssl.keyStore.location=store.jks", "only PEM"),
    ("ssl.trustStore.location=store.p12", "only PEM"),
    ("ssl.keyStore.location=missing.pem", "No such file"),
    ("ssl.keyStore.location={pem.ca}", "no private key"),
    ("ssl.keyStore.location={pem.locked}", "password is wrong"),
    ("ssl.trustStore.location=", "needs the line ssl.trustStore.location"),
    ("ssl.clientAuth=maybe", "need, want or none"), ("ssl.protocol=TLSv1", "write TLSv1.2"),
    ("ssl.enabledProtocols=TLSv1.1,TLSv1.2", "write TLSv1.2"),
    ("ssl.ciphersuites=ROT13", "ROT13"), ("ssl.crl=true", "does not make this check"),
    ("clientPort=2281", "client port"), ("sslQuorum=true", "ssl.quorum.keyStore.location"),
    ("sslQorum=true", "write sslQuorum"), ("portUnification=true", "not supported")])
def test_a_bad_setting_stops_the_start(pem, tmp_path, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "store.jks").write_bytes(bytes.fromhex("feedfeed00000002"))
    (tmp_path / "store.p12").write_bytes(bytes.fromhex("30820400020103"))
    done = check(PROGRAMS / "zabd", tmp_path, "secureClientPort=2281",
                 *stores(pem.server, pem.ca), line.format(pem=pem))
    assert done.returncode == 1 and cause in done.stdout


def test_a_trust_store_that_anyone_can_write_is_refused(pem, tmp_path):
    store = tmp_path / "open.pem"
    store.write_bytes(pem.ca.read_bytes())
    store.chmod(0o666)
    done = check(PROGRAMS / "zabd", tmp_path, "secureClientPort=2281", *stores(pem.server, store))
    assert done.returncode == 1 and "anyone can write or replace this trust store" in done.stdout


def test_a_key_store_that_anyone_can_write_is_refused(pem, tmp_path):
    store = tmp_path / "open.pem"
    store.write_bytes(pem.server.read_bytes())
    store.chmod(0o666)
    done = check(PROGRAMS / "zabd", tmp_path, "secureClientPort=2281", *stores(store, pem.ca))
    assert done.returncode == 1 and "anyone can write" in done.stdout
    done = zabctl(pem, f"{HOST}:{free_port()}", "digest", key_store=store)
    assert done.returncode == 2 and "anyone can write" in done.stderr


def needs(program):
    return re.findall(r"\(NEEDED\).*\[(lib\w+)", run("readelf", "-d", program).stdout)


def test_one_folder_switches_between_tls_and_libc_alone(tmp_path):
    run("cp", "-a", BUILD / "obj", BUILD / "libzab.a", BUILD / "libzab.so", tmp_path)
    built = [tmp_path / name for name in ("zabd", "zabctl", "libzab.so")]
    variables = {key: value for key, value in os.environ.items()
                 if key not in ("TLS", "MAKEFLAGS", "MFLAGS")}
    for choice in ([], ["TLS=openssl"], []):
        made = run("make", "-C", ROOT, f"BUILD={tmp_path}", *choice, *built, env=variables)
        assert made.returncode == 0, made.stderr
        for program in built[:2]:
            assert ("libssl" in needs(program)) if choice else (needs(program) == ["libc"])
        assert needs(built[2]) == ["libc"]
    for line in ("secureClientPort=2281", "client.portUnification=true", "sslQuorum=true",
                 "ssl.keyStore.location=a.pem", "ssl.quorum.trustStore.location=a.pem",
                 "X509AuthenticationProvider.superUser=CN=a"):
        done = check(built[0], tmp_path, line)
        assert done.returncode == 1 and "make TLS=openssl" in done.stdout
    done = run(built[1], "--tls", "digest")
    assert done.returncode == 8 and "make TLS=openssl" in done.stderr


def test_a_certificate_can_be_required_and_is_named_in_the_audit_trail(lab, pem, dial):
    server = serve(lab, pem, "enforce.auth.enabled=true", "enforce.auth.schemes=x509",
                   "audit.enable=true")
    assert zabctl(pem, server.secure.address, "create", "/x").returncode == 0
    assert r"operation=create result=success user=x509:CN\x3dalice " in server.output()
    assert dial(server).call(GET_DATA, "/x", False).error == -124
