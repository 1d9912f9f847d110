"""Hosts that follow docs/operations.md. Each is a folder, with its own ports on loopback."""
import os
import re
import shutil
import signal
import socket
import subprocess
import textwrap
from contextlib import suppress

from harness import BUILD, HOST, PATIENCE, ROOT, Ensemble, Process, Server, free_port

PAGE = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("operations", "repairs"))
NAMES = " abcdefghi"
# The test owns the processes, so systemctl asks it, over standard input.
STAND_INS = """
systemctl() { echo "$*" >&0; read -r _; }
useradd() { :; }
sleep() { command sleep 0.05; }
"""


def blocks_in(text):
    return [textwrap.dedent(block) for block in re.findall(r"```\w+\n(.*?) *```", text, re.S)]


def blocks(heading):
    return blocks_in(PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0])


MEMBERS, ZOO_CFG, UNIT, MAKE_SECRETS, SET_UP, FUNCTIONS = blocks("Three hosts from scratch")


class Host(Server):
    def __init__(self, site, number):
        self.site, self.id = site, number
        self.root = site.lab.folder / NAMES[number]
        self.port, self.peer_port, self.metrics_port = free_port(), free_port(), free_port()
        self.address = f"{HOST}:{self.port}"
        self.etc, self.bin = self.root / "etc/zabd", self.root / "usr/local/bin"
        self.config, self.data = self.etc / "zoo.cfg", self.root / "var/lib/zabd/data"
        self.unit = self.root / "etc/systemd/system/zabd.service"
        for folder in (self.bin, self.unit.parent):
            folder.mkdir(parents=True)
        for program in ("zabd", "zabctl"):
            (self.bin / program).symlink_to(BUILD / program)
        (self.root / "build").symlink_to(BUILD)
        Process.__init__(self, [], self.root / "log")
        site.lab.processes.append(self)

    def localise(self, text):
        text = re.sub(r"/(etc|var/lib|usr/local)/", lambda path: f"{self.root}{path[0]}", text)
        text = re.sub(r"(httpPort=|127\.0\.0\.1:)7000", rf"\g<1>{self.metrics_port}", text)
        return self.site.resolve(text.replace(" zabd: ", f" {os.getuid()}:{os.getgid()} "))

    def line(self, role=""):
        name = f"{NAMES[self.id]}.example"
        return self.site.resolve(f"server.{self.id}={name}:2888:3888{role};{name}:2181")

    def copy_etc(self, source):
        """From the folder in which the files were made, or from another host."""
        shutil.copytree(getattr(source, "etc", source), self.etc)
        for file in (self.config, self.etc / "zabd.service"):
            text = file.read_text()
            if isinstance(source, Host):
                text = text.replace(f"{source.root}/", "/")
                text = text.replace(f"httpPort={source.metrics_port}", "httpPort=7000")
            file.write_text(self.localise(text))

    def systemctl(self, words):
        stops, starts = {"enable --now zabd": (False, True), "restart zabd": (True, True),
                         "disable --now zabd": (True, False), "enable zabd": (False, False)}[words]
        if stops and self.running():
            assert self.stop() == 0
        if starts and not self.running():
            self.command = re.search("^ExecStart=(.*)", self.unit.read_text(), re.M)[1].split()
            self.start()

    def sh(self, script, code=0, cwd=None, **variables):
        """Runs commands of the page here, and returns all that they print."""
        variables = {"PATH": f"{self.bin}:{os.environ['PATH']}", "ID": self.id, **variables}
        ours, theirs = socket.socketpair()
        ours.settimeout(PATIENCE)
        with ours, ours.makefile() as requests, open(self.root / "said", "w+") as said:
            with theirs:
                shell = subprocess.Popen(
                    ["sh", "-ec", STAND_INS + self.localise(FUNCTIONS + script)], stdin=theirs,
                    stdout=said, stderr=said, cwd=cwd or self.root, start_new_session=True,
                    env={name: str(value) for name, value in variables.items()})
            try:
                for request in requests:
                    self.systemctl(request.strip())
                    ours.sendall(b"\n")
                shell.wait(PATIENCE)
            finally:
                if shell.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(shell.pid, signal.SIGKILL)
                    shell.wait()
                said.seek(0)
                output = said.read()
                print(f"--- on {NAMES[self.id]}:\n{script}\n{output[-1500:]}")
        assert shell.returncode == code, output
        return output

    def metric(self, name):
        text = self.sh("curl -s 127.0.0.1:7000/metrics")
        return float(re.search(f"^{name} (.*)", text, re.M)[1])


class Site(Ensemble):
    """The page's three hosts, serving. `servers` are the present members."""

    def __init__(self, lab, *lines):
        self.lab, self.hosts = lab, {}
        super().__init__([self.host(number) for number in (1, 2, 3)])
        made = lab.folder / "made"
        made.mkdir()
        (made / "members").write_text(self.resolve(MEMBERS))
        (made / "zoo.cfg").write_text(ZOO_CFG + "".join(f"{line}\n" for line in lines))
        (made / "zabd.service").write_text(UNIT)
        self.servers[0].sh(MAKE_SECRETS, cwd=made)
        for host in self.servers:
            host.copy_etc(made)
        self.on_each(SET_UP)
        self.settle()

    def host(self, number):
        if number not in self.hosts:
            self.hosts[number] = Host(self, number)
        return self.hosts[number]

    def resolve(self, text):
        def address(found):
            host = self.hosts[NAMES.index(found[1])]
            return {"2181": host.address, "2888": f"{HOST}:{host.peer_port}"}[found[2]]
        text = re.sub(r"\b(\w)\.example:(\d+)", address, text)
        assert ".example" not in text
        return text

    def on_each(self, script):
        for host in self.servers:
            host.sh(script)

    def settle(self):
        self.servers[0].sh("settle")
