"""zabctl as its users see it. The daily commands run against both zabd and ZooKeeper."""
import base64
import contextlib
import hashlib
import itertools
import json
import os
import pty
import re
import signal
import socket
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest

import raw
from harness import BUILD, HOST, PATIENCE, ROOT, Ensemble, Lab, free_port, run, wait_until
from names import Names
from reference import as_zookeeper, serves, zookeeper

ZABCTL = BUILD / "zabctl"
(USAGE, NO_NODE, CONFLICT, FORBIDDEN, UNREACHABLE, UNKNOWN, UNSUPPORTED, DAMAGED, COMPACTED,
 DEGRADED, TIMED_OUT, LOCK_LOST) = range(2, 14)
SUPER = "super:open sesame"
_names = itertools.count()


def digest(credential):
    hashed = base64.b64encode(hashlib.sha1(credential.encode()).digest()).decode()
    return f"{credential.split(':')[0]}:{hashed}"


ADMIN = [f"DigestAuthenticationProvider.superDigest={digest(SUPER)}", "reconfigEnabled=true"]


class Ctl:
    """Runs zabctl on a server or ensemble, or with none on a port where nothing listens."""

    def __init__(self, target=None, auth="", chroot=""):
        self.address = (target.address if target else f"{HOST}:{free_port()}") + chroot
        self.command = [ZABCTL, "--server", self.address]
        self.env = {**os.environ, "ZABCTL_AUTH": auth}

    def run(self, *words, code=0, input=b"", stdout=subprocess.PIPE):
        words = [word if isinstance(word, bytes) else str(word) for word in words]
        done = subprocess.run([*self.command, *words], input=input, stdout=stdout, env=self.env,
                              stderr=subprocess.PIPE, timeout=PATIENCE)
        assert done.returncode == code, done
        return done

    def __call__(self, *words, **options):
        return self.run(*words, **options).stdout.decode().splitlines()

    def json(self, *words, **options):
        return json.loads(self.run("--json", *words, **options).stdout.decode())

    def fails(self, code, *words, **options):
        return self.run(*words, code=code, **options).stderr.decode()

    def start(self, lab, *words):
        return lab.process(*self.command, *words).start()


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("zabctl"))
    try:
        yield {"zabd": lab.standalone("extendedTypesEnabled=true", *ADMIN),
               "zookeeper": zookeeper(lab)}
    finally:
        lab.close()


@pytest.fixture(params=["zabd", "zookeeper"])
def server(request, servers):
    return servers[request.param]


def fresh(server):
    """In a chroot of its own."""
    made = Ctl(server, chroot=f"/test{next(_names)}")
    made("create", "/")
    return made


@pytest.fixture
def ctl(server):
    return fresh(server)


@pytest.fixture
def on_zabd(servers):
    return fresh(servers["zabd"])


def test_help_and_manuals_cover_every_command_and_option():
    ctl = Ctl()
    overall = ctl("--help")
    commands = [line[2:17].strip() for line in overall[2:overall.index("", 2)]]
    assert {"ls", "lock", "members change", "import"} < set(commands)
    page = (ROOT / "docs/zabctl.md").read_text().replace("\\|", "|")
    manual = (ROOT / "examples/zabctl/zabctl.1.in").read_text()
    for command in commands:
        usage = ctl(*command.split(), "--help")[0]
        assert usage.startswith(f"Usage: zabctl {command}")
        assert f"`{usage.removeprefix('Usage: zabctl ')}`" in page
        for option in re.findall(r"--[a-z-]+", usage):
            assert f"Fl {option[1:]}" in manual
    assert re.fullmatch(r"zabctl \d+\.\d+\.\d+", ctl("--version")[0])


@pytest.mark.parametrize("words, cause", [
    ("", "Usage"), ("frob", "no such command: frob"), ("ls", "too few"), ("ls / /", "too many"),
    ("ls --frob /", "no such option: --frob"), ("ls --yes /", "ls does not take --yes"),
    ("import --log a b", "does not take --log"), ("ls / --timeout", "needs a value"),
    ("ls --json=1 /", "takes no value"), ("watch --from 1a /", '"1a"'),
    ("watch --from=-1 /", '"-1"'), ("watch --from 0x /", '"0x"'), ("watch --count 0 /", "from 1"),
    (f"watch --from {2 ** 64} /", "takes a number"), ("setacl / world:anyone:x", "SCHEME:ID"),
    ("create --container --ttl 5 /a", "neither"), ("rm --recursive /", "refusing"),
    ("create /a/", "empty name"), ("create --parents /a//b", "empty name"),
    ("rm --recursive --if-version 1 /a", "many steps"), ("lock /a true", "needs --"),
    ("status --server 127.0.0.1:x", "HOST:PORT"), ("ls / --server=", "--server"),
    ("multi", "no step"), ("digest", "ZABCTL_AUTH"), ("\x1b[2J", "\\x1b[2J")])
def test_bad_usage_is_named(words, cause):
    assert cause in Ctl().fails(USAGE, *words.split())


def test_an_unreachable_server_is_named():
    ctl = Ctl()
    said = ctl.fails(UNREACHABLE, "ls", "/", "--timeout", 600)
    assert ctl.address in said and "refused" in said


def test_znodes(ctl):
    assert ctl("create", "/a", "one") == ["/a"]
    assert "/a: the znode exists" in ctl.fails(CONFLICT, "create", "/a")
    ctl.fails(NO_NODE, "create", "/a/b/c")
    assert ctl("create", "/a/b/c-", "--parents", "--sequential") == ["/a/b/c-0000000000"]
    assert ctl.json("create", "--container", "/a/box")["path"] == "/a/box"
    ctl("create", "--ttl", 3600000, "/a/é \"x\"")
    assert ctl("ls", "/a") == ctl.json("ls", "/a") == ["b", "box", "é \"x\""]
    assert ctl("tree", "/") == ctl.json("tree", "/") == [
        "/", "/a", "/a/b", "/a/b/c-0000000000", "/a/box", "/a/é \"x\""]
    ctl.fails(CONFLICT, "set", "--if-version", 1, "/a", "two")
    assert ctl("get", "/a") == ["one"]
    stat = ctl.json("set", "--if-version=0", "/a", "-2")
    assert (stat["version"], stat["data_size"], stat["child_count"]) == (1, 2, 3)
    assert ctl("stat", "/a") == [f"{name}: {value}" for name, value in stat.items()]
    assert ctl.json("get", "/a") == {"value": "-2", "stat": stat}
    assert "children" in ctl.fails(CONFLICT, "rm", "/a")
    ctl.fails(CONFLICT, "rm", "--if-version", 7, "/a/box")
    ctl("rm", "--if-version", 0, "/a/box")
    ctl("rm", "--recursive", "/a")
    for command in ("ls", "tree", "get", "stat", "getacl", "rm", "rm --recursive"):
        assert "/a: " in ctl.fails(NO_NODE, *command.split(), "/a")
    assert "absolute" in ctl.fails(USAGE, "get", "a")


def test_rm_takes_more_than_one_request_could_hold(ctl, connect):
    zk = connect(ctl)
    zk.create("/wide")
    for group in range(6):
        batch = zk.transaction()
        for n in range(400):
            batch.create(f"/wide/{group}-{n}-" + "x" * (1500 if group < 2 else 1))
        batch.commit()
    assert len(ctl("tree", "/wide")) == 2401
    ctl("rm", "--recursive", "/wide")
    assert ctl("ls", "/") == []


def test_the_servers_come_from_a_variable(on_zabd):
    on_zabd("create", "/here")
    on_zabd.command, on_zabd.env["ZABCTL_SERVER"] = [ZABCTL], on_zabd.address
    assert on_zabd("ls", "/") == ["here"]
    on_zabd.fails(UNREACHABLE, "ls", "/", "--server", Ctl().address, "--timeout", 300)
    on_zabd.env["ZABCTL_SERVER"] = f"{HOST}:port"
    assert "ZABCTL_SERVER" in on_zabd.fails(USAGE, "ls", "/")


def test_a_transaction_is_applied_whole_or_not_at_all(ctl):
    script = br"""# Blank lines and comments are skipped.

        create /a 'one \n "two"'
        create --sequential --acl world:anyone:r /a/n- "\x00\xff\t\n\"\\"
        create /a/with\ blank
        check --if-version 0 /a
        set --if-version=0 "/a/with blank" -- --json"""
    assert ctl("multi", input=script) == ["/a", "/a/n-0000000000", "/a/with blank"]
    assert [ctl.run("get", path).stdout for path in ctl("tree", "/a")] == [
        br'one \n "two"', b'\0\xff\t\n"\\', b"--json"]
    assert ctl("getacl", "/a/n-0000000000") == ["world:anyone:r"]
    for last, code in (("check --if-version 1 /a", CONFLICT), ("rm /a/missing", NO_NODE),
                       ("set /a/n-0000000000 ''", FORBIDDEN)):
        said = ctl.fails(code, "multi", input=f"create /b\r\n\n{last}\ncreate /c\n".encode())
        assert "nothing was changed: line 3: /a" in said and ctl("ls", "/") == ["a"]
    made, changed, removed = ctl.json("multi", input=b"create /b\nset /b ''\nrm /b\n")
    assert (made["path"], changed["stat"]["version"], removed) == ("/b", 1, {"path": "/b"})
    assert ctl("multi", input=b"\xef\xbb\xbfcreate /c '#1'\r\n") == ["/c"]
    assert ctl.run("get", "/c").stdout == b"#1"
    assert "nothing was changed" in ctl.fails(1, "multi", input=b"create /d " + b"x" * 11000000)


@pytest.mark.parametrize("line, cause", [
    ("ls /", "none of"), ("set /a", "write set"), ("rm /a /b", "write rm"), ("rm a", "absolute"),
    ("set /a 'b", "not closed"), ("set /a b\\", "escapes"), (r"set /a \x4", "escapes"),
    (r"rm /a\x00b", "zero byte"), ("rm /a\0b", "zero byte"), ("rm --recursive /a", "not take"),
    ("rm --server b:1 /a", "own options"), ("create --acl x /a", "SCHEME"),
    ("rm" + " a" * 16, "16"), ("create /a #note", "a line of its own")])
def test_a_bad_line_is_named_before_anything_is_sent(line, cause):
    said = Ctl().fails(USAGE, "multi", input=f"create /fine\n{line}".encode())
    assert cause in said and "in line 2" in said


def starts_of_cells(line):
    return [found.start() for found in re.finditer(r"(?<!\S)\S", line)]


def test_sessions_are_listed_with_their_ephemerals(ctl, server, servers, connect):
    holder, idle = connect(ctl, timeout=20), connect(ctl)
    paths = [holder.chroot + holder.create(name, ephemeral=True) for name in ("/a", "/b")]
    holder.create("/lasting")
    own, other = (f"{client.client_id[0]:#x}" for client in (holder, idle))
    listed = {row.pop("id"): row for row in ctl.json("sessions")}
    assert other not in listed and listed[own] == {
        "timeout_ms": None, "member": None, "client": None, "ephemerals": paths}
    if server is servers["zabd"]:
        ctl.env["ZABCTL_AUTH"] = SUPER
        listed = {row.pop("id"): row for row in ctl.json("sessions")}
        assert listed[other]["ephemerals"] == [] and listed[own] == {
            "timeout_ms": 20000, "member": 1, "client": HOST, "ephemerals": paths}
    head, *lines = ctl("sessions")
    assert [line.split()[-1] for line in lines if line.startswith(own)] == paths
    assert all(starts_of_cells(line) == starts_of_cells(head) for line in lines)


def test_a_long_list_of_sessions_comes_in_pages(lab, dial):
    server = lab.standalone(*ADMIN)
    links = [dial(server) for _ in range(4)]
    for link, count in zip(links, (3000, 40000, 0, 5)):
        for done in range(0, count, 5000):
            link.ok(*raw.multi(*[raw.create("/e", flags=3)] * min(count - done, 5000)))
    done = Ctl(server, SUPER).run("--json", "sessions")
    assert [len(row["ephemerals"]) for row in json.loads(done.stdout)] == [3000, 32767, 0, 5, 0]
    assert f"{links[1].session.id:#x} has more ephemerals" in done.stderr.decode()


def test_values_keep_their_bytes(ctl):
    ctl("create", "/v", "-", input=b"first\n")
    assert ctl.run("get", "/v").stdout == b"first\n"
    for value in (bytes(range(256)), b"\xff", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80",
                  b"a\xe2\x82", b"", '\0"\\\x1b\x7f\x9b\u202e€😀'.encode()):
        ctl("set", "/v", input=value)
        assert ctl.run("get", "/v").stdout == value
        got = ctl.json("get", "/v")
        assert value == (got["value"].encode() if "value" in got
                         else base64.b64decode(got["value_base64"], validate=True))
    assert "value" in got
    ctl("set", "/v", "--", "-", input=b"unread")
    assert ctl("get", "/v") == ["-"]
    with open("/dev/full", "wb") as full:
        assert "No space" in ctl.fails(1, "get", "/v", stdout=full)
    assert "at most" in ctl.fails(1, "set", "/v", input=bytes((10 << 20) + 1))
    assert "limit" in ctl.fails(UNKNOWN, "set", "/v", input=bytes(2 << 20))


def test_a_terminal_gets_no_control_characters(on_zabd):
    on_zabd("create", "/v", "-", input=b"\x1b[2J\r\xc2\x9b\xff\t\xc3\xa9\nend")
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as screen, open(theirs, "wb") as terminal:
        on_zabd.run("get", "/v", stdout=terminal)
        terminal.write(b"$")
        terminal.flush()
        shown = b"".join(iter(lambda: screen.read(1), b"$"))
    assert shown == b"\\x1b[2J\\x0d\\xc2\\x9b\\xff\t\xc3\xa9\r\nend\r\n"
    on_zabd("create", "/v/a\u202eb")
    assert on_zabd("ls", "/v") == ["a\\xe2\\x80\\xaeb"]
    assert on_zabd.json("ls", "/v") == ["a\u202eb"]
    on_zabd("create", "/v/a\u202eb/\u200e\u200f\u061c")
    assert on_zabd("ls", "/v/a\u202eb")[0].isascii()


def test_every_command_reads_the_list_of_servers_alike(servers):
    one, port = servers["zabd"].address, servers["zabd"].port
    for listed, code in [(f"{one},", 0), (f" {one} ,\t{one}\r\n", 0), (f"{one} {one}", USAGE),
                         (f"{HOST}:{port:#x}", USAGE)]:
        for command in (["ls", "/"], ["status"]):
            assert run(ZABCTL, "--server", listed, *command).returncode == code, (listed, command)
        # A lone server may never be stopped.
        assert run(ZABCTL, "--server", listed, "may-stop").returncode == (code or DEGRADED), listed
    several = run(ZABCTL, "--server", f"{one},{servers['zookeeper'].address}", "may-stop")
    assert several.returncode == USAGE and "give the member's id" in several.stderr


def test_status_gets_past_a_silent_address_of_a_name(servers, tmp_path):
    port, names = servers["zabd"].port, Names(tmp_path)
    names.answer(f"127.0.0.2,{HOST}")
    with socket.create_server(("127.0.0.2", port)):
        done = run(*names.wrapper, ZABCTL, "--timeout", 6000, "--json", "--server",
                   f"two.test:{port}", "status")
    assert [row["health"] for row in json.loads(done.stdout)] == ["ok"], done


def test_acls_and_credentials(ctl, tmp_path):
    secret = tmp_path / "secret"
    secret.touch(0o600)
    secret.write_text("ann:pass:word\n")
    ann = ["--auth-file", secret]
    assert ctl("digest", *ann) == [digest("ann:pass:word")]
    ctl("create", "--parents", "/own/deep", "--acl", "auth::cdrwa", *ann)
    ctl("create", "/public")
    assert ctl("getacl", "/own", *ann) == [f"digest:{digest('ann:pass:word')}:cdrwa"]
    ctl.fails(FORBIDDEN, "get", "/own/deep")
    assert "/own" in ctl.fails(FORBIDDEN, "rm", "--recursive", "/own")
    assert ctl.json("tree", "/", code=FORBIDDEN) == ["/", "/own", "/public"]
    ctl("create", "/public/leaf", "--acl", "auth::cdrwa", *ann)
    ctl("rm", "--recursive", "/public/leaf")
    ctl.env["ZABCTL_AUTH"] = "ann:pass:word"
    ctl.fails(CONFLICT, "setacl", "--if-version", 3, "/own", "world:anyone:r")
    ctl.fails(USAGE, "setacl", "/own", "nonsense:x:r")
    ctl("setacl", "--if-version", 0, "/own", "world:anyone:ar,ip:10.0.0.0/8:w", "ip:10.1.1.1:dc")
    assert ctl("getacl", "/own") == ["world:anyone:ra", "ip:10.0.0.0/8:w", "ip:10.1.1.1:cd"]
    assert ctl.json("getacl", "/public") == [
        {"scheme": "world", "id": "anyone", "permissions": "cdrwa"}]
    for bad in ("", "hunter2", "a:hunter2\nb:c", "a:hunter2\0", "a:" + "hunter2" * 600):
        secret.write_text(bad)
        assert "hunter2" not in ctl.fails(USAGE, "ls", "/", *ann)
    assert "No such file" in ctl.fails(1, "ls", "/", "--auth-file", tmp_path / "missing")


def changes(watch):
    return [line.split(" ", 2) for line in watch.output().splitlines()
            if not line.startswith("zabctl: ")]


def test_watch_prints_each_change_as_it_comes(ctl, lab):
    deep = ctl.start(lab, "watch", "--recursive", "--count", 4, "/w")
    flat = ctl.start(lab, "watch", "/w", "--count", 2, "--json")
    deep.wait_for("watching /w")
    flat.wait_for("watching /w")
    ctl("create", "/w")
    deep.wait_for("created /w")
    for words in ("create /w/x", "create /other", "rm /w/x", "set /w new", "rm /w"):
        ctl(*words.split())
    assert deep.wait() == flat.wait() == 0
    assert [change[1:] for change in changes(deep)] == [
        ["created", "/w"], ["created", "/w/x"], ["deleted", "/w/x"], ["changed", "/w"]]
    records = [json.loads(line) for line in flat.output().splitlines() if line.startswith("{")]
    assert [(one["kind"], one["path"]) for one in records] == [("created", "/w"), ("changed", "/w")]


def test_watch_replays_from_a_zxid(on_zabd):
    first = on_zabd.json("create", "/w", "0")["stat"]["czxid"]
    later = [on_zabd.json("set", "/w", n)["mzxid"] for n in (1, 2)]
    lines = [f"{zxid} changed /w" for zxid in later]
    assert on_zabd("watch", "--from", first, "--count", 2, "/w") == lines
    assert on_zabd("watch", "--from", int(later[0], 16), "--count", 1, "/w") == lines[1:]
    assert on_zabd.json("watch", "--from", 0, "--count", 1, "/w") == {
        "zxid": first, "kind": "created", "path": "/w", "value": "0"}


def test_zookeeper_says_what_it_lacks(servers, tmp_path):
    ctl = Ctl(servers["zookeeper"])
    for words in (["watch", "--from", 0, "/"], ["hand-over", 1], ["members", "remove", 1],
                  ["backup", tmp_path / "backup"]):
        assert "not supported" in ctl.fails(UNSUPPORTED, *words)
    assert list(tmp_path.iterdir()) == []


def test_watch_on_zookeeper_owns_up_to_a_gap(servers, lab):
    ctl = fresh(servers["zookeeper"])
    watch = ctl.start(lab, "watch", "--timeout", 2000, "--count", 1, "/w")
    watch.wait_for("cannot replay")
    watch.send_signal(signal.SIGSTOP)
    wait_until(lambda: "Total watches:0" in servers["zookeeper"].word("wchs")
               and servers["zookeeper"].figure("Connections") == "1", "the session has expired")
    watch.send_signal(signal.SIGCONT)
    watch.wait_for("gap")
    wait_until(lambda: watch.output().count("watching") == 2, "it watches again")
    ctl("create", "/w")
    assert watch.wait() == 0 and changes(watch)[0][1:] == ["created", "/w"]


def hold(ctl, lab, script, *options):
    """Runs a script under the lock, and waits for it to print "pids" and some."""
    holder = ctl.start(lab, "lock", *options, "/lock", "--", "sh", "-c", script)
    found = wait_until(lambda: re.search(r"pids (.*)", holder.output()), "the command runs")
    return holder, [int(pid) for pid in found[1].split()]


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


FAMILY = "setsid sleep 100 & echo pids $$ $!; wait"
STUBBORN = "trap 'echo got TERM' TERM; (trap '' TERM; exec sleep 100) & echo pids $$ $!; wait; wait"


def test_lock_runs_a_command(ctl):
    tokens = [int(ctl("lock", "/lock", "--", "printenv", "ZAB_FENCING_TOKEN")[0]) for _ in "ab"]
    assert 0 < tokens[0] < tokens[1]
    assert ctl("lock", "/lock", "--", "echo", "$HOME; *", "--json") == ["$HOME; * --json"]
    assert ctl("lock", "/lock", "--", "cat", input=b"through") == ["through"]
    ctl.fails(42, "lock", "/lock", "--", "sh", "-c", "exit 42")
    ctl.fails(128 + signal.SIGKILL, "lock", "/lock", "--", "sh", "-c", "kill -9 $$")
    assert "No such file" in ctl.fails(127, "lock", "/lock", "--", "/no/such/program")
    ctl.fails(126, "lock", "/lock", "--", "/")
    left, = ctl("lock", "/lock", "--", "sh", "-c", "sleep 100 & echo $!")
    assert not alive(left)


def test_a_lock_takes_an_acl(ctl):
    ctl.env["ZABCTL_AUTH"] = "ann:password"
    look = [*ctl.command, "getacl", "/own/lock"]
    assert ctl("lock", "--acl", "auth::cdrwa", "/own/lock", "--", *look) == [
        f"digest:{digest('ann:password')}:cdrwa"]
    ctl.fails(USAGE, "lock", "--acl", "nonsense", "/own/lock", "--", "true")


def test_lock_excludes_and_passes_signals_on(ctl, lab):
    holder, pids = hold(ctl, lab, "trap 'exit 9' TERM; " + FAMILY)
    assert "--wait" in ctl.fails(TIMED_OUT, "lock", "--wait", 100, "/lock", "--", "true")
    quitter, waiter = (ctl.start(lab, "lock", "/lock", "--", "echo", "ran") for _ in "ab")
    wait_until(lambda: len(ctl("ls", "/lock")) == 3, "both wait")
    assert quitter.stop(signal.SIGINT) == 128 + signal.SIGINT
    assert len(ctl("ls", "/lock")) == 2 and quitter.output() == waiter.output() == ""
    assert holder.stop() == 9 and not any(map(alive, pids))
    assert waiter.wait() == 0 and waiter.output() == "ran\n"


def test_the_command_has_the_terminal(on_zabd):
    script = "trap 'exit 7' INT; read word; echo \"<$word>\"; read word"
    ours, theirs = pty.openpty()
    with open(ours, "r+b", 0) as screen, open(theirs, "r+b", 0) as terminal:
        holder = subprocess.Popen(
            ["setsid", "--ctty", *on_zabd.command, "lock", "/lock", "--", "sh", "-c", script],
            stdin=terminal, stdout=terminal)
        try:
            screen.write(b"typed\n")
            assert b"".join(iter(lambda: screen.read(1), b">")).endswith(b"<typed")
            screen.write(b"\x03")
            assert holder.wait(PATIENCE) == 7
        finally:
            holder.kill()
    assert on_zabd("tree", "/") in (["/"], ["/", "/lock"])


@pytest.mark.parametrize("victim", ["zabctl", "guard"])
def test_nothing_outlives_a_killed_zabctl(on_zabd, lab, victim):
    holder, (guard, *pids) = hold(on_zabd, lab, FAMILY.replace("$$", "$PPID $$"))
    os.kill(guard if victim == "guard" else holder.child.pid, signal.SIGKILL)
    assert holder.wait() != 0
    wait_until(lambda: not any(map(alive, pids)), "the command and its child are gone")


def test_the_command_ends_before_a_frozen_holders_lock_passes_on(ctl, lab):
    holder, pids = hold(ctl, lab, STUBBORN, "--timeout", 2500)
    holder.send_signal(signal.SIGSTOP)
    ctl("lock", "/lock", "--", "sh", "-c", " && ".join(f"test ! -e /proc/{pid}" for pid in pids))
    holder.send_signal(signal.SIGCONT)
    assert holder.wait() == LOCK_LOST and "got TERM" in holder.output()


def test_a_lock_is_kept_by_renewals_and_lost_with_its_server(lab):
    server = lab.standalone()
    holder, pids = hold(Ctl(server), lab, "sleep 2; " + STUBBORN, "--timeout", 2500)
    server.kill()
    assert holder.wait() == LOCK_LOST and not any(map(alive, pids))
    assert "got TERM" in holder.output() and "in doubt" in holder.output()


def test_a_deleted_lock_stops_the_command(on_zabd, lab):
    holder, pids = hold(on_zabd, lab, FAMILY)
    on_zabd("rm", "--recursive", "/lock")
    assert holder.wait() == LOCK_LOST and not any(map(alive, pids))


def test_status_of_one_server(ctl, server):
    before = int(server.figure("Zxid"), 16)
    row, = ctl.json("status")
    assert before <= int(row["zxid"], 16) <= int(server.figure("Zxid"), 16)
    assert [row[key] for key in ("address", "role", "lag", "health")] == [
        server.address, "standalone", 0, "ok"]
    head, line = ctl("status")[:2]
    assert head.split() == ["ID", "ADDRESS", "ROLE", "VOTES", "ZXID", "LAG", "DIGEST", "CHECKPOINT",
                            "AGREED", "MIB/LIMIT", "HEALTH"]
    assert line.index("standalone") == head.index("ROLE")


def test_status_does_not_wait_for_a_silent_server():
    ctl = Ctl()
    with socket.create_server((HOST, int(ctl.address.split(":")[1]))):
        row, = ctl.json("status", "--timeout", 300, code=UNREACHABLE)
    assert "timed out" in row["health"].lower() and row["role"] is row["zxid"] is None


@contextlib.contextmanager
def mocks(servers):
    """Yields the addresses of servers that only answer words, each from its dictionary."""
    class Answer(socketserver.BaseRequestHandler):
        def handle(self):
            word = self.request.recv(4).decode(errors="replace")
            self.request.sendall(self.server.answers.get(word, "").encode())

    with contextlib.ExitStack() as stack:
        addresses = []
        for answers in servers:
            mock = stack.enter_context(socketserver.TCPServer((HOST, 0), Answer))
            mock.answers = answers
            threading.Thread(target=mock.serve_forever, args=[0.01]).start()
            stack.callback(mock.shutdown)
            addresses.append("{}:{}".format(*mock.server_address))
        yield ",".join(addresses)


def test_status_counts_a_missing_voter_and_an_unwell_one_as_two():
    def member(number, mode, flushed, missing):
        return {"srvr": f"-libzab-\nMode: {mode}\nZxid: 0x100000002\n",
                "zabs": f"Id: {number}\nHealth: ok\nVotes: 1\nFlushed: {flushed}\nVoters: 3\n"
                        f"Missing voters:{missing}\n"}

    with mocks([member(1, "follower", "0x100000001", " 3"),
                member(2, "leader", "0x100000002", "")]) as addresses:
        said = Ctl()("status", "--server", addresses, "--timeout", 600, code=DEGRADED)
    assert said[-1].startswith("1 of 3 voters count")


@pytest.mark.parametrize("states, lags, code", [
    ("leader 0x200000009, follower 0x200000002, observer 0x1000000ff", [0, 7, 9], 0),
    ("follower 0x200000003, leader 0x200000002", [0, 0], 0),
    ("leader 0x100000005, leader 0x200000001", [1, 0], DEGRADED),
    ("read-only 0x100000001, leader 0x100000003", [2, 0], DEGRADED),
    ("leader 0x7fffffff7fffffff, follower 0x7fffffff00000001", [0, 0x7ffffffe], 0)])
def test_status_works_out_lag_and_health(states, lags, code):
    with mocks({"srvr": "\nMode: {}\nZxid: {}\n".format(*state.split())}
               for state in states.split(", ")) as addresses:
        words = "status", "--server", addresses, "--timeout", 600
        rows, (head, *lines) = Ctl().json(*words, code=code), Ctl()(*words, code=code)
    assert [row["lag"] for row in rows] == lags
    assert all(starts_of_cells(line)[:11] == starts_of_cells(head) for line in lines)


def published(lab):
    """Three servers whose lines name their client ports, and those lines."""
    made = [lab.server(*ADMIN, number=n) for n in (1, 2, 3)]
    lines = [f"server.{n}={HOST}:{free_port()}:{free_port()}:participant;{one.address}"
             for n, one in enumerate(made, 1)]
    for one in made:
        one.config.write_text(one.config.read_text() + "\n".join([*lines, ""]))
    return Ensemble(made), lines


@pytest.mark.parametrize("kind", ["zabd", "zookeeper"])
def test_status_and_members_of_an_ensemble(lab, kind):
    ensemble, lines = published(lab)
    first, second, third = ensemble.servers
    if kind == "zabd":
        ensemble.start()  # it takes all to found an ensemble
        assert [row["health"] for row in Ctl(first).json("status")] == ["ok"] * 3
        Ctl(first, SUPER)("hand-over", 1)
        third.kill()
    else:
        as_zookeeper(first).start()
        as_zookeeper(second).start()
    wait_until(lambda: serves(first) and serves(second), "two serve")
    ctl = Ctl(first, chroot="/ignored")
    assert ctl("members")[:3] == lines
    assert [(one["id"], one["client"]) for one in ctl.json("members")["members"]] == [
        (n, one.address) for n, one in enumerate(ensemble.servers, 1)]
    rows = ctl.json("status", code=DEGRADED)
    assert [(row["id"], row["role"]) for row in rows] == [
        (1, first.mode()), (2, second.mode()), (3, None)]
    assert [row["health"] for row in rows] == ["ok", "ok", "unreachable: Connection refused"]
    assert [(row["votes"], row["spare_voters"]) for row in rows] == [(True, 0)] * 2 + [(False, 0)]
    ctl.fails(DEGRADED if kind == "zabd" else UNSUPPORTED, "may-stop")
    second.kill()
    wait_until(lambda: not serves(first), "the quorum is lost")
    assert Ctl(ensemble).json("status", code=UNREACHABLE)[0]["health"] == "not in a quorum"


def test_status_shows_digests_and_sizes(lab):
    ensemble = lab.ensemble("treeSizeLimitInKb=2048").start()
    ctl = Ctl(ensemble)

    def agreed(least_bytes):
        rows = ctl.json("status")
        [first, *others] = [(row["digest"], row["checkpoint"]) for row in rows]
        return others == [first] * 2 and all(
            row["agreed"] and row["footprint_bytes"] > least_bytes for row in rows) and rows[0]
    before = wait_until(lambda: agreed(0), "all agree")
    ctl("create", "/large", "-", input=bytes(1 << 19))
    after = wait_until(lambda: (row := agreed(1 << 19)) and row["digest"] != before["digest"]
                       and row, "all agree on the new tree")
    assert (after["limit_bytes"], after["reason"]) == (2 << 20, None)
    assert [line.split()[-2:] for line in ctl("status")[1:-1]] == [["0.5/2.0", "ok"]] * 3


def test_status_falls_back_on_the_servers_given(trio):
    assert [row["id"] for row in Ctl(trio).json("status")] == [1, 2, 3]
    assert "showing 1 of 3" in Ctl(trio.followers()[0]).run("status").stderr.decode()


def test_members_change_and_the_lead_is_handed_over(lab):
    ensemble, lines = published(lab)
    ctl = Ctl(ensemble.start(), SUPER)
    Ctl(ensemble).fails(FORBIDDEN, "members", "remove", 3)
    Ctl(ensemble).fails(FORBIDDEN, "hand-over", 1)
    for n in (2, 1):
        ctl("hand-over", n)
        assert ensemble.leader() is ensemble.servers[n - 1]
    ctl = Ctl(ensemble.leader(), SUPER)
    stale = ctl("members")[-1]
    demoted = lines[2].replace("participant", "observer")
    assert ctl("members", "change", f"+{demoted}", stale)[:-1] == [*lines[:2], demoted]
    ctl.fails(CONFLICT, "members", "change", "-3", stale)
    assert ctl("members", "add", lines[2])[:-1] == lines
    assert [one["id"] for one in ctl.json("members", "remove", 3)["members"]] == [1, 2]
    ctl.fails(USAGE, "members", "add", "nonsense")
    assert "one line" in ctl.fails(USAGE, "members", "remove", "1\n-2")


def serve(lab, make_folder):
    """Starts a server on the folder that `make_folder` fills."""
    server = lab.server()
    make_folder(server.data)
    return Ctl(Ensemble([server]).start())


def test_backup_and_restore(servers, lab, tmp_path):
    ctl, offline = Ctl(servers["zabd"], SUPER), Ctl()
    value = os.urandom(900000)
    for n in range(3):
        made = ctl.json("create", "--parents", f"/saved/{n}", "-", input=value)["stat"]["czxid"]
    (tmp_path / "out").mkdir()
    backup = tmp_path / "out/backup"
    Ctl(servers["zabd"]).fails(FORBIDDEN, "backup", backup)
    holdings = ctl.json("backup", backup)
    assert int(holdings["last"], 16) >= int(made, 16)
    assert list(backup.parent.iterdir()) == [backup] and backup.stat().st_mode & 0o777 == 0o600
    whole = backup.read_bytes()
    assert "never overwrites" in ctl.fails(CONFLICT, "backup", backup)
    assert backup.read_bytes() == whole and offline.json("verify", backup) == holdings
    assert any("/saved/2" in line for line in offline("print", backup))

    restored = serve(lab, lambda folder: offline("restore", backup, folder))
    assert restored.run("get", "/saved/2").stdout == value
    said = restored.fails(COMPACTED, "watch", "--from", 0, "/saved")
    oldest = re.search(r"oldest zxid available is (0x\w+)", said)[1]
    restored("rm", "/saved/0")
    assert restored("watch", "--from", oldest, "--count", 1, "/saved/0")[0].endswith("/saved/0")

    backup.write_bytes(whole[:-1])
    offline.fails(DAMAGED, "verify", backup)
    offline.fails(DAMAGED, "restore", backup, tmp_path / "never")


def test_a_backup_goes_to_standard_output(servers, tmp_path):
    ctl, backup = Ctl(servers["zabd"], SUPER), tmp_path / "backup"
    ctl("create", "/piped")
    backup.write_bytes(ctl.run("--json", "backup", "-").stdout)
    assert any("/piped" in line for line in Ctl()("print", backup))
    with open(backup, "wb") as file:
        ctl.run("backup", "-", stdout=file)
    Ctl()("verify", backup)
    assert Ctl(servers["zabd"]).run("backup", "-", code=FORBIDDEN).stdout == b""
    with open("/dev/full", "wb") as full:
        assert "standard output: No space" in ctl.fails(1, "backup", "-", stdout=full)
    ours, theirs = pty.openpty()
    with open(ours, "rb"), open(theirs, "wb") as terminal:
        assert "terminal" in ctl.fails(USAGE, "backup", "-", stdout=terminal)


def test_a_backup_whose_reader_has_gone_or_stalls_frees_the_server(lab):
    server = lab.standalone(*ADMIN, "peerTimeout=100")
    ctl = Ctl(server, SUPER)
    for n in range(6):
        ctl("create", f"/{n}", "-", input=os.urandom(900000))

    def begin():
        backup = subprocess.Popen([*ctl.command, "backup", "-"], env=ctl.env,
                                  stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert backup.stdout.read(100)
        return backup

    with begin() as gone:
        gone.stdout.close()
    server.wait_for("a backup has ended: the task was cancelled")
    with begin() as stalled:
        assert "another backup" in ctl.fails(1, "backup", "-")
        server.wait_for("a backup has ended: the time allowed has passed")
        said = stalled.communicate(timeout=PATIENCE)[1].decode()
    assert stalled.returncode == UNREACHABLE and "zabctl: backup: the server dropped it" in said
    assert len(ctl.run("backup", "-").stdout) > 6 * 900000
    assert server.output().count("a backup has ended") == 3


def test_a_member_that_is_down_may_stop_but_not_one_that_is_only_unnamed(lab):
    ensemble = lab.ensemble(observers=1).start()
    down, *others, observer = ensemble.servers
    wait_until(lambda: run(ZABCTL, "--server", ensemble.address, "status").returncode == 0,
               "all are well")
    Ctl(others[0]).fails(UNREACHABLE, "may-stop", 1)
    down.kill()
    observer.kill()
    wait_until(lambda: all("Missing voters: 1\n" in other.word("zabs")
                           for other in others), "the others miss it")
    for ctl in Ctl(ensemble), Ctl(others[0]):
        assert [ctl.json("may-stop", n)["may_stop"] for n in (1, 4)] == [True, True]
        ctl.fails(DEGRADED, "may-stop", "02")
        assert "no member 5" in ctl.fails(USAGE, "may-stop", 5)


def test_an_interrupted_backup_leaves_no_file(lab, tmp_path):
    (tmp_path / "out").mkdir()
    ctl = Ctl()
    with socket.create_server((HOST, int(ctl.address.split(":")[1]))) as silent:
        backup = ctl.start(lab, "backup", tmp_path / "out/backup")
        silent.settimeout(PATIENCE)
        with silent.accept()[0]:
            assert len(list((tmp_path / "out").iterdir())) == 1
            assert backup.stop() == -signal.SIGTERM
    assert list((tmp_path / "out").iterdir()) == []


def test_print_and_salvage(lab, tmp_path):
    server, offline = lab.standalone(), Ctl()
    Ctl(server)("create", "/kept", "value")
    server.stop()
    last = offline.json("verify", server.data)["last"]
    log = offline("print", "--log", server.data)
    assert any("/kept" in line for line in log)
    assert [json.loads(line) for line in offline("print", "--log", "--json", server.data)] == [
        {"log": line} for line in log]
    assert offline("print", server.data) == offline("print", "--snapshot", server.data) + log
    said = offline.fails(USAGE, "salvage", server.data, tmp_path / "new")
    assert f"after zxid {last} will be lost" in said and not (tmp_path / "new").exists()
    salvaged = serve(lab, lambda folder: offline("salvage", "--yes", server.data, folder))
    assert salvaged("get", "/kept") == ["value"]


def test_import(lab, tmp_path):
    old, offline = zookeeper(lab, f"dataLogDir={tmp_path}/logs"), Ctl()
    Ctl(old)("create", "/moved", "value")
    old.stop()
    reports = []
    new = serve(lab, lambda folder: reports.append(
        offline.json("import", "--log-dir", tmp_path / "logs", old.data, folder)))
    assert reports[0]["verified"] and new("get", "/moved") == ["value"]
    assert "missing" in offline.fails(USAGE, "import", tmp_path / "missing", tmp_path / "new")
