"""SASL, required authentication and digests, with the clients that people have."""
import base64
import hashlib
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from kazoo.exceptions import NoAuthError
from kazoo.security import make_acl
from puresasl.client import SASLClient

import raw
from harness import HOST, Lab, run, wait_until
from raw import AUTH, Body, Raw, create, pack, request, sized
from reference import JARS, JAVA, zookeeper
from test_zabctl import FORBIDDEN, UNSUPPORTED, Ctl

SASL, NATIVE = 102, 0x7a00
BAD_ACL, AUTH_FAILED, AUTH_REQUIRED = -114, -115, -124
MODULE = "org.apache.zookeeper.server.auth.DigestLoginModule required"
USERS = f'Server {{ {MODULE} user_bob="hunter2" user_root="r:t" user_zoe="café"; }};\n'
REQUIRED = "sessionRequireClientSASLAuth=true"
PROVIDER = "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider"


def jaas(lab, text=USERS):
    """The setting that names a new JAAS file."""
    path = lab.folder / f"jaas{len(list(lab.folder.glob('jaas*')))}.conf"
    path.touch(0o600)
    path.write_text(text)
    return f"java.security.auth.login.config={path}"


def sasl_options(user, password):
    return {"mechanism": "DIGEST-MD5", "username": user, "password": password}


def respond(link, user, password):
    client = SASLClient("zk-sasl-md5", "zookeeper", **sasl_options(user, password))
    return client.process(Body(link.ok(SASL, "").body).buffer())


def log_in(link, user="bob", password="hunter2"):
    return link.call(SASL, sized(respond(link, user, password)))


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """Servers that require SASL."""
    lab = Lab(tmp_path_factory.mktemp("strict"))
    try:
        setting = jaas(lab)
        yield {"zabd": lab.standalone(setting, REQUIRED, "superUser=root", "maxClientCnxns=0"),
               "zookeeper": zookeeper(lab, PROVIDER, REQUIRED, properties=[setting])}
    finally:
        lab.close()


def zkcli(lab, server, password, commands):
    setting = jaas(lab, f'Client {{ {MODULE} username="zoe" password="{password}"; }};')
    done = run(*JAVA, f"-D{setting}", "-cp", f"{JARS}:/usr/share/java/commons-cli.jar",
               "org.apache.zookeeper.ZooKeeperMain", "-server", server.address, input=commands)
    return done.stdout + done.stderr


def test_the_java_client_logs_in(lab, strict):
    output = zkcli(lab, strict["zabd"], "café", "create /java v auth::cdrwa\ngetAcl /java\nquit\n")
    assert "SaslAuthenticated" in output and "'sasl,'zoe" in output
    assert "state:AuthFailed" in zkcli(lab, strict["zabd"], "wrong", "ls /\nquit\n")


def test_a_server_without_sasl_says_so(lab, dial):
    server = lab.standalone()
    assert "state:AuthFailed" in zkcli(lab, server, "café", "ls /\nquit\n")
    assert re.search(f"operation=auth result=failure .* ip={HOST} .*no SASL users", server.output())
    link = dial(server)
    assert link.call(SASL, "")[1:] == (0, 0, pack(-1))
    link.ok(raw.EXISTS, "/", False)
    assert link.call(SASL, "").error == AUTH_FAILED and link.frame() is None
    assert "does not offer DIGEST-MD5" in Ctl(server, "a:b").fails(FORBIDDEN, "--sasl", "ls", "/")


@pytest.mark.parametrize("kind", ["zabd", "zookeeper"])
def test_zabctl_reaches_a_server_that_requires_sasl(strict, kind):
    server = strict[kind]
    for credential in ("bob:hunter2", "root:r:t", "zoe:café"):
        path = Ctl(server, credential)("--sasl", "create", "--sequential", "--acl", "auth::r", "/n")
        assert Ctl(server, credential)("--sasl", "getacl", *path) == [
            f"sasl:{credential.split(':')[0]}:r"]
    assert "the password" in Ctl(server, "bob:wrong").fails(FORBIDDEN, "--sasl", "ls", "/")
    assert "requires authentication" in Ctl(server).fails(FORBIDDEN, "ls", "/")
    assert "requires authentication" in Ctl(server, "bob:hunter2").fails(FORBIDDEN, "ls", "/")


@pytest.mark.parametrize("kind", ["zabd", "zookeeper"])
@pytest.mark.parametrize("scheme", ["digest", "sasl"])
def test_a_remote_session_authenticates_on_each_connection(lab, kind, scheme):
    lines = ["enforce.auth.enabled=true", f"enforce.auth.schemes={scheme}", PROVIDER]
    server = (lab.standalone(*lines, jaas(lab)) if kind == "zabd" else
              zookeeper(lab, *lines, properties=[jaas(lab)]))
    ctl = Ctl(server, "bob:hunter2")
    ctl.command += ["--sasl"] * (scheme == "sasl")
    ctl("create", "--acl", "auth::cdrwa", "/w")
    watch = lab.process("env", "ZABCTL_AUTH=bob:hunter2", *ctl.command, "watch", "/w").start()

    def sees_a_change():
        start = len(watch.output())
        wait_until(lambda: ctl("set", "/w", "v") is None or "changed" in watch.output()[start:],
                   "the watch reports")

    sees_a_change()
    server.kill()
    server.start()
    wait_until(lambda: run("env", "ZABCTL_AUTH=bob:hunter2", *ctl.command, "ls", "/").stdout,
               "it serves again")
    sees_a_change()


def test_sasl_ids_are_what_acls_name(strict, connect):
    def client(user, password):
        return connect(strict["zabd"], sasl_options=sasl_options(user, password))

    client("zoe", "café").create("/zoe", b"v", [make_acl("sasl", "zoe", all=True)])
    with pytest.raises(NoAuthError):
        client("bob", "hunter2").get("/zoe")
    assert client("root", "r:t").get("/zoe")[0] == b"v"


UNAUTHENTICATED = [
    (raw.PING,), (raw.SYNC, "/"), (raw.EXISTS, "/", True), create("/early", flags=1),
    (raw.ADD_WATCH, "/", 1), (raw.SET_WATCHES, raw.long(0), ["/"], [], []), (raw.WHO_AM_I,),
    (raw.GET_EPHEMERALS, "/"), (raw.RECONFIG, -1, -1, -1, raw.long(-1)), (NATIVE, bytes(80)),
    (raw.CLOSE_SESSION,), (77,), (AUTH, 0, "digest", "a:" + "b" * 20000)]


def test_nothing_is_served_before_authentication(strict, dial):
    server = strict["zabd"]
    sessions = set()
    for first in UNAUTHENTICATED:
        link = dial(server, tail=b"\0zab1" + pack(2))
        sessions.add(link.session)
        link.send(request(1, AUTH, 0, "digest", "bob:hunter2") + request(2, SASL, "")
                  + request(3, *first) + request(-2, raw.PING))
        assert [link.reply()[:3] for _ in range(2)] == [(1, 0, 0), (2, 0, 0)]
        assert link.reply() == (3, 0, AUTH_REQUIRED, b"") and link.frame() is None
        link.close()
    link = dial(server)
    link.send(pack(1 << 19, 1, raw.SET_DATA))  # refused before the rest is buffered
    assert link.reply().error == AUTH_REQUIRED
    for session in sessions:
        assert dial(server, session=session).session.timeout_ms == 0


def test_words_name_nothing_where_authentication_is_required(strict):
    for word in ("dump", "wchp", "cons", "srst", "crst"):
        assert "authentication is required" in strict["zabd"].word(word)
    assert strict["zabd"].word("ruok") == "imok"
    assert "Mode: " in strict["zabd"].word("stat") and HOST not in strict["zabd"].word("stat")


def test_a_resumed_session_must_authenticate_again_and_in_time(strict, dial):
    server = strict["zabd"]
    first, idle = dial(server), dial(server)
    assert log_in(first).error == 0 and log_in(idle).error == 0
    first.ok(*create("/held", flags=1))
    second = dial(server, session=first.session)
    assert second.call(raw.CLOSE_SESSION).error == AUTH_REQUIRED
    third = dial(server, session=first.session)
    while third.call(SASL, "") is not None:  # challenges alone do not keep it open
        time.sleep(0.5)
    idle.ok(raw.EXISTS, "/held", False)


def test_a_failed_exchange_tells_nothing_and_closes(lab, dial):
    server = lab.standalone(jaas(lab))
    first = dial(server)
    response = respond(first, "bob", "hunter2")
    first.ok(SASL, sized(response))
    assert first.get(raw.WHO_AM_I) == [[(b"ip", HOST.encode()), (b"sasl", b"bob")]]
    failures = [lambda link: log_in(link, "bob", "wrong"), lambda link: log_in(link, "eve", ""),
                lambda link: link.ok(SASL, "") and link.call(SASL, sized(response)),
                lambda link: link.call(SASL, sized(b"\x60\x82\x02\x00"))]
    for fail, link in [(lambda link: link.call(SASL, sized(response)), first),
                       *((fail, dial(server)) for fail in failures)]:
        assert fail(link)[1:] == (0, AUTH_FAILED, pack(-1)) and link.frame() is None
    assert "Kerberos" in server.output()
    for scheme in ("sasl", "sasl:token"):
        assert dial(server).call(AUTH, 0, scheme, "bob:hunter2").error == AUTH_FAILED


def test_guessing_is_slow_and_honest_clients_get_in(lab, connect, figure):
    server = lab.standalone(jaas(lab), REQUIRED)
    guessers, seconds = 8, 3
    end = time.monotonic() + seconds

    def guess(_):
        count = 0
        while time.monotonic() < end:
            link = Raw(server.port)
            link.handshake()
            count += log_in(link, "bob", f"guess{count}").error == AUTH_REQUIRED
            link.close()
        return count

    with ThreadPoolExecutor(guessers) as pool:
        counts = pool.map(guess, range(guessers))
        server.wait_for("wrong password")
        assert Ctl(server, "bob:hunter2")("--sasl", "ls", "/") == ["zookeeper"]
        honest = connect(server, sasl_options=sasl_options("bob", "hunter2"))
        assert honest.get_children("/") == ["zookeeper"]
        assert figure("guesses", sum(counts)) <= guessers * (seconds + 6)


def test_digests_can_be_turned_off(lab, dial):
    server = lab.standalone("DigestAuthenticationProvider.enabled=false")
    link = dial(server)
    assert link.call(raw.CREATE, "/d", "", [pack(31, "digest", "a:b")], 0).error == BAD_ACL
    assert link.call(AUTH, 0, "digest", "a:b").error == AUTH_FAILED


def test_sha_256_sasl_and_x509_users_keep_their_znodes_through_an_import(lab):
    algorithm = "DigestAuthenticationProvider.digestAlg=SHA-256"
    x509 = "authProvider.2=org.apache.zookeeper.server.auth.X509AuthenticationProvider"
    old = zookeeper(lab, algorithm, PROVIDER, x509)
    Ctl(old, "ann:pw")("create", "--acl", "x509:CN=app:r,auth::cdrwa,sasl:bob:r", "/mine", "kept")
    acl = Ctl(old, "ann:pw")("getacl", "/mine")
    old.stop()
    proof = base64.b64encode(hashlib.sha256(b"root:pw").digest()).decode()
    assert Ctl(auth="root:pw")("digest", "--algorithm", "SHA-256") == [f"root:{proof}"]
    assert "MD2" in Ctl(auth="root:pw").fails(UNSUPPORTED, "digest", "--algorithm", "MD2")
    new = lab.server(algorithm, jaas(lab), f"DigestAuthenticationProvider.superDigest=root:{proof}")
    advice = Ctl().run("import", old.data, new.data).stderr.decode()
    assert algorithm in advice and "JAAS" in advice and "x509" in advice
    new.start().wait_for("leading")
    assert Ctl(new, "ann:pw")("getacl", "/mine") == acl
    assert Ctl(new, "ann:pw")("get", "/mine") == Ctl(new, "root:pw")("get", "/mine") == ["kept"]
    assert Ctl(new, "bob:hunter2")("--sasl", "get", "/mine") == ["kept"]
    Ctl(new, "ann:other").fails(FORBIDDEN, "get", "/mine")
