"""What a secret gives: sealed traffic, rotation, observers that cannot vote, and guarded files."""
import threading
from contextlib import closing

import pytest

import raw
from faults import Direction, Network, spawn
from harness import BUILD, HOST, NOT_SERVING, Ensemble, free_port, run, wait_until
from workload import read_tree

SUPER_LINE = f"DigestAuthenticationProvider.superDigest={raw.SUPER_DIGEST}"


def secret_file(lab, name, mode=0o600):
    path = lab.folder / name
    path.write_text(f"{name}, which is long enough\n")
    path.chmod(mode)
    return path


def set_secrets(lab, server, **names):
    """Replaces the lines that name secret files."""
    lines = [line for line in server.config.read_text().splitlines() if "SecretFile" not in line]
    lines += [f"{key}SecretFile={secret_file(lab, name)}" for key, name in names.items()]
    server.config.write_text("\n".join([*lines, ""]))


class Tap(Direction):
    def __init__(self):
        super().__init__()
        self.capture = bytearray()

    def carry(self, data):
        self.capture += data
        return super().carry(data)


@pytest.mark.parametrize("sealed", [False, True])
def test_a_capture_holds_no_value_or_password(lab, dial, sealed):
    """The run with no secret shows that the search would find them. They pass as forwarded
    requests, as proposals, and in the snapshot that a member with a lost disk is sent."""
    lines = [f"peerSecretFile={secret_file(lab, 'secret')}"] * sealed
    with closing(Network(lab, SUPER_LINE, "snapSizeLimitInKb=16", *lines)) as network:
        network.directions.update({pair: Tap() for pair in network.directions})
        ensemble = network.ensemble.start()
        follower, wiped = ensemble.followers()
        link = dial(follower)
        link.send(raw.request(-4, raw.AUTH, 0, "digest", raw.SUPER))
        assert link.reply()[::2] == (-4, 0)
        link.ok(raw.CREATE, "/a-private-path", "a private value", [raw.pack(31, "auth", "")], 0)
        for _ in range(20):
            link.ok(*raw.create("/filler", "a large value " * 1000, flags=2))
        wiped.stop()
        for file in wiped.data.glob("zab-*"):
            file.unlink()
        wiped.start()
        ensemble.leader()
        assert b"a-private-path" in dial(wiped).ok(raw.GET_CHILDREN, "/", False).body
        capture = b"".join(tap.capture for tap in network.directions.values())
    needles = [b"/a-private-path", b"a private value", b"a large value", link.session.password,
               raw.SUPER_DIGEST.partition(":")[2].encode()]
    assert [needle in capture for needle in needles] == [not sealed] * len(needles)
    assert raw.SUPER.encode() not in capture and b"long enough" not in capture


def test_the_secret_is_rotated_under_load(lab, connect):
    ensemble = lab.ensemble(f"peerSecretFile={secret_file(lab, 'old')}").start()
    client, acknowledged, done = connect(ensemble), [], threading.Event()

    def write():
        while not done.is_set():
            results = [client.create_async("/n", bytes(3000), sequence=True) for _ in range(4)]
            acknowledged.extend(each.value for each in results if each.wait() and each.successful())
            done.wait(0.01)
    writer = spawn(write)
    try:
        # In the first round both have both, in opposite orders, and must still pick the same.
        for stage in ([dict(peer="old", otherPeer="new"), dict(peer="new", otherPeer="old")] * 2,
                      [dict(peer="new")] * 3):
            for server, names in zip(ensemble.servers, stage):
                server.stop()
                set_secrets(lab, server, **names)
                server.start()
                ensemble.leader()
                count = len(acknowledged)
                wait_until(lambda: len(acknowledged) > count, "writes go on")
    finally:
        done.set()
        writer.join()
    for server in ensemble.servers:
        assert set(acknowledged) <= set(read_tree(server))
        assert "different secret" not in server.output() and "forged" not in server.output()


def test_an_observer_votes_only_once_it_has_the_voters_secret(lab, dial):
    ensemble = lab.ensemble(SUPER_LINE, "reconfigEnabled=true", "peerTimeout=300", observers=1)
    *voters, observer = ensemble.servers
    for voter in voters:
        set_secrets(lab, voter, peer="voters", observer="observers")
    set_secrets(lab, observer, observer="observers")
    ensemble.start()
    dial(observer).ok(*raw.create("/through-the-observer"))
    [line] = [line for line in observer.config.read_text().split() if line.startswith("server.4")]

    def promote():
        return run("env", f"ZABCTL_AUTH={raw.SUPER}", BUILD / "zabctl", "--server",
                   voters[0].address, "members", "add", line.replace("observer", "participant"))
    assert promote().returncode != 0
    ensemble.leader().wait_for("member 4: it is to vote, but has proved only the observers' secret")
    wait_until(lambda: observer.mode() == "observer", "the observer is back")
    dial(observer).ok(*raw.create("/still-an-observer"))

    observer.stop()
    set_secrets(lab, observer, peer="voters", observer="observers")
    observer.start()
    ensemble.leader()
    promoted = promote()
    assert promoted.returncode == 0, promoted.stderr
    wait_until(lambda: observer.mode() == "follower", "it votes")


def test_the_observers_secret_does_not_pass_for_a_voters(lab, dial):
    ensemble = lab.ensemble()
    for server in ensemble.servers:
        set_secrets(lab, server, peer="voters", observer="observers")
    *voters, impostor = ensemble.start().servers
    impostor.stop()
    set_secrets(lab, impostor, peer="observers")
    impostor.start().wait_for("has member 3 as a voter, and this process lacks the voters' secret")
    voters[0].wait_for("it claims id 3, a voter's, but proves only the observers' secret")
    dial(Ensemble(voters).leader()).ok(*raw.create("/written"))
    assert impostor.word("srvr") == NOT_SERVING


def test_a_secret_file_that_anyone_can_write_stops_the_start(lab):
    path = secret_file(lab, "secret", 0o602)
    server = lab.server(*(f"server.{n}={HOST}:{free_port()}" for n in (1, 2)),
                        f"peerSecretFile={path}").start()
    assert server.wait() != 0
    assert f"{path}: anyone can write this secret file" in server.output()


@pytest.mark.parametrize("mode, code, text", [
    (0o640, 0, ""), (0o644, 0, "anyone can read"), (0o666, 2, "anyone can write")])
def test_zabctl_looks_at_its_credentials_file(tmp_path, mode, code, text):
    path = tmp_path / "super"
    path.write_text(raw.SUPER)
    path.chmod(mode)
    ran = run(BUILD / "zabctl", "--auth-file", path, "digest")
    assert ran.returncode == code
    assert f"{path}: {text}" in ran.stderr if text else ran.stderr == ""


def test_zabctl_takes_a_credential_as_windows_saves_it(tmp_path):
    path = tmp_path / "super"
    path.write_bytes(f"{raw.SUPER}\r\n".encode("utf-8-sig"))
    assert run(BUILD / "zabctl", "--auth-file", path, "digest").stdout == f"{raw.SUPER_DIGEST}\n"


@pytest.mark.parametrize("mode, code, text", [
    (0o640, 0, ""), (0o644, 0, "anyone can read"), (0o666, 1, "anyone can write")])
def test_a_configuration_with_a_password_is_a_secret_file(lab, mode, code, text):
    jaas = secret_file(lab, "jaas")
    jaas.write_text('Server { DigestLoginModule required user_super="old"; };')
    config = lab.server(f"java.security.auth.login.config={jaas}",
                        "SASLAuthenticationProvider.superPassword=new").config
    config.chmod(mode)
    ran = run(BUILD / "zabd", "--check", config)
    assert ran.returncode == code
    assert f"{config}: {text}" in ran.stdout if text else "anyone" not in ran.stdout
