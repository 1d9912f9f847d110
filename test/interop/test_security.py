"""The hardened set-up of docs/security.md, with the page's own commands and configuration."""
import os
import re

import pytest

from certificates import Authority
from harness import BUILD, HOST, ROOT, free_port, run, wait_until
from manual import blocks_in

PROGRAMS = BUILD / "test/tls"
ZOO_CFG, MAKE_SECRETS, FIRST_ZNODES = blocks_in((ROOT / "docs/security.md").read_text())
HOSTS = "abcd"
UNAUTHORISED = 5
SUPER_DIGEST = "super:D/InIHSb7yEEbrWz8b9l71RjZJU="


class Site:
    """Each host is a folder, with its own ports on loopback."""

    def __init__(self, lab):
        self.folder = lab.folder / "made"
        self.folder.mkdir()
        self.ports = {(host, port): free_port() for host in HOSTS for port in ("2281", "2888")}
        (self.folder / "zoo.cfg").write_text(self.resolve(ZOO_CFG))
        self.sh(MAKE_SECRETS.replace("DNS:$host.example", f"IP:{HOST}"))
        self.servers = {host: self.start(lab, host) for host in HOSTS}
        for host in HOSTS:
            wait_until(lambda: self.ctl("admin", host, "ls", "/").returncode == 0, "it serves")

    def resolve(self, text):
        return re.sub(r"\b(\w)\.example:(\d+)",
                      lambda at: f"{HOST}:{self.ports[at.groups()]}", text)

    def start(self, lab, host):
        etc = self.folder / host
        (etc / "data").mkdir()
        (etc / "data/myid").write_text(f"{HOSTS.index(host) + 1}\n")
        text = re.sub("/(etc|var/lib)/zabd", str(etc), (etc / "zoo.cfg").read_text())
        text = text.replace("Port=2281", f"Port={self.ports[host, '2281']}")
        (etc / "zoo.cfg").write_text(text.replace("0.0.0.0", HOST))
        return lab.process(PROGRAMS / "zabd", etc / "zoo.cfg").start()

    def sh(self, script):
        done = run("sh", "-ec", self.resolve(script), cwd=self.folder,
                   env={"PATH": f"{PROGRAMS}:{os.environ['PATH']}"})
        assert done.returncode == 0, done.stderr

    def ctl(self, user, host, *words):
        return run(PROGRAMS / "zabctl", "--server", self.resolve(f"{host}.example:2281"),
                   "--trust-store", "members-ca.pem", "--key-store", f"{user}.pem", *words,
                   cwd=self.folder)


def test_the_hardened_set_up(lab):
    site = Site(lab)
    site.sh(FIRST_ZNODES)
    assert site.ctl("app", "b", "set", "/app/config", "value").returncode == 0
    assert site.ctl("app", "d", "get", "/app/config").stdout == "value"

    for path in ("/other", "/zookeeper/other", "/zookeeper/quota/other"):
        assert site.ctl("app", "a", "create", path).returncode == UNAUTHORISED
    for user in ("app", "admin"):
        assert site.ctl(user, "d", "set", "/app/config", "other").returncode == UNAUTHORISED
    refused = site.ctl("admin", "d", "hand-over", "1")
    leads = site.ctl("admin", "d", "hand-over", "2") if refused.returncode == 0 else refused
    assert leads.returncode == UNAUTHORISED and "ask a voter" in leads.stderr
    assert site.ctl("admin", "a", "hand-over", "2").returncode == 0

    Authority(site.folder, "strangers-ca").issue("stranger")
    for user in ("stranger", "d/member"):
        assert site.ctl(user, "a", "--timeout", "500", "get", "/zookeeper/config").returncode != 0
    assert re.search("operation=setData result=success user=x509:CN.*app .* znode=/app/config",
                     site.servers["b"].output())
    for server in site.servers.values():
        assert "anyone" not in server.output() and "ignoring" not in server.output()


def test_an_observer_of_zabd_names_no_super_user_and_no_members(lab):
    ensemble = lab.ensemble(observers=1)
    voter, observer = ensemble.servers[0], ensemble.servers[3]
    environment = {**os.environ, "ZABCTL_AUTH": "super:test"}
    with open(observer.config, "a") as config:
        config.write("reconfigEnabled=true\nreadLease=60000\n"
                     f"DigestAuthenticationProvider.superDigest={SUPER_DIGEST}\n")
    leader = ensemble.start().leader()

    def ctl(server, *words):
        return run(BUILD / "zabctl", "--server", server.address, *words, env=environment)
    assert ctl(voter, "create", "/kept").returncode == 0
    assert ctl(voter, "setacl", "/kept", "world:anyone:r").returncode == 0
    assert ctl(observer, "set", "/kept", "changed").returncode == UNAUTHORISED
    observer.wait_for("does not take its word on who the super user is")
    refused = ctl(observer, "members", "remove", "1")
    assert refused.returncode == UNAUTHORISED and "ask a voter" in refused.stderr
    leader.wait_for("observer 4 gets no read lease")


ASK_IN_NAMESPACE = """
ip link set lo up && ip address add 192.0.2.1/32 dev lo && echo ready || exit
"$1/zabd" zoo.cfg 2>log & trap 'kill $!' EXIT
for _ in $(seq 500); do "$1/zabctl" status >/dev/null 2>&1 && break; sleep 0.02; done
for host in 127.0.0.1 192.0.2.1; do "$1/zabctl" --server $host:2181 --json status || exit; done
"""


@pytest.mark.parametrize("words", ["srvr", "zabs"])
def test_zabs_is_for_loopback_unless_it_is_allowed(tmp_path, words):
    (tmp_path / "zoo.cfg").write_text(
        f"dataDir={tmp_path}/data\nclientPortAddress=0.0.0.0\n4lw.commands.whitelist={words}\n")
    done = run("unshare", "--user", "--map-root-user", "--net", "sh", "-c", ASK_IN_NAMESPACE, "sh",
               BUILD, cwd=tmp_path)
    if not done.stdout.startswith("ready"):
        pytest.skip(f"no network namespace: {done.stderr}")
    assert done.returncode == 0, done.stderr
    limits = re.findall(r'"limit_bytes": ?(\w+)', done.stdout)
    assert [limit != "null" for limit in limits] == [True, words == "zabs"]
    assert done.stdout.count('"spare_voters":0') == 2


@pytest.mark.parametrize("line, cause", [("observerTrust=some", "write none, clients or full"),
                                         ("observerMaxLease=60001", "60000"),
                                         ("closedRot=true", "closedRoot")])
def test_a_mistake_in_these_keys_stops_the_start(lab, line, cause):
    checked = run(BUILD / "zabd", "--check", lab.server(line).config)
    assert checked.returncode != 0 and cause in checked.stdout + checked.stderr


@pytest.mark.parametrize("super_user", ["", SUPER_DIGEST])
def test_a_closed_root_with_no_super_user_gets_a_notice(lab, super_user):
    line = super_user and f"DigestAuthenticationProvider.superDigest={super_user}"
    checked = run(BUILD / "zabd", "--check", lab.server("closedRoot=true", line).config)
    assert checked.returncode == 0 and ("there is none" in checked.stdout) == (not super_user)
