"""Stands in for a container engine and for Kubernetes, as far as examples/container needs them.

The cluster is a network namespace with a bridge and no route out. A pod has namespaces of its own,
and a read-only root in which this machine's /usr stands for the base image. Names come from one
hosts file, and there is no resolver."""
import copy
import itertools
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import yaml

from faults import NoNamespace
from harness import BUILD, PATIENCE, ROOT, run, wait_until

FOLDER = ROOT / "examples/container"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The test owns the pods, so kubectl asks it, over standard input. It answers with a command to run.
STAND_INS = """
kubectl() { echo "$*" >&0; read -r answer; eval "$answer" </dev/null; }
sleep() { command sleep 0.1; }
"""


def read_manifest():
    """The objects of statefulset.yaml, by kind and name."""
    return {(one["kind"], one["metadata"]["name"]): one
            for one in yaml.safe_load_all((FOLDER / "statefulset.yaml").read_text())}


class Image:
    """The files and settings that the Containerfile's last stage gives."""

    def __init__(self, root):
        lines = (FOLDER / "Containerfile").read_text().splitlines()
        steps = [line.split(" ", 1) for line in lines if line and not line.startswith("#")]
        last = max(n for n, (verb, _) in enumerate(steps) if verb == "FROM")
        [self.make] = [shlex.split(rest) for _, rest in steps[:last] if rest.startswith("make ")]
        self.root, settings = root, dict(steps[last:])
        for *sources, target in (rest.split() for verb, rest in steps[last:] if verb == "COPY"):
            (root / target[1:]).mkdir(parents=True)
            is_built = sources[0] == "--from=build"
            for source in sources[is_built:]:
                assert not is_built or source in self.make
                shutil.copy(BUILD / Path(source).name if is_built else ROOT / source,
                            root / target[1:])
        self.entry_point, self.arguments = (json.loads(settings[key])
                                            for key in ("ENTRYPOINT", "CMD"))
        self.user, self.volume = settings["USER"].split(":"), settings["VOLUME"]


def hold_namespaces(lab, command, script):
    """Starts a process that sets its namespaces up, and then only keeps them."""
    holder = lab.process(*command, "env", f"PATH={PATH}", "sh", "-ec",
                         f"{script}\necho up; exec cat").start()
    wait_until(lambda: holder.output() == "up\n" or not holder.running(), "they are set up")
    if not holder.running():
        raise NoNamespace(holder.output())
    return holder


def inside(holder, *namespaces):
    return ["nsenter", "--target", holder.child.pid, "--user", "--preserve-credentials",
            *namespaces]


class Pod:
    def __init__(self, cluster, name, arguments, user, mounts):
        """`mounts` has a folder, and whether it is read-only, for each path in the pod."""
        self.cluster, self.name, self.user = cluster, name, user
        number = next(cluster.numbers)
        self.address = f"192.0.2.{number}"
        self.root = cluster.lab.folder / f"root{number}"
        image = cluster.image.root
        shutil.copytree(image / "etc", self.root / "etc")
        (self.root / "etc/nsswitch.conf").write_text("hosts: files\n")
        (self.root / "etc/hosts").touch()
        for link in ("bin", "lib", "lib64"):
            (self.root / link).symlink_to(f"usr/{link}")
        binds = {"/usr": ("/usr", False), "/usr/local/bin": (image / "usr/local/bin", True),
                 "/etc/hosts": (cluster.hosts, True), **mounts}
        for path in set(binds) - {"/etc/hosts"}:
            (self.root / path[1:]).mkdir(parents=True, exist_ok=True)
        script = [f"hostname {name}", f"mount --bind -o ro {self.root} {self.root}", *(
            f"mount {'--bind -o ro' if read_only else '--rbind'} {source} {self.root}{path}"
            for path, (source, read_only) in binds.items())]
        self.sandbox = hold_namespaces(
            cluster.lab, [*inside(cluster.holder, "--net"), "unshare", "--net", "--mount", "--uts"],
            "\n".join(script))
        self.link = f"pod{number}"
        cluster.ip(cluster.holder, f"link add name {self.link} up master bridge0 type veth "
                                   f"peer name eth0 netns {self.sandbox.child.pid}")
        cluster.ip(self.sandbox, f"address add {self.address}/24 dev eth0", "link set eth0 up",
                   "link set lo up")
        self.process = cluster.lab.process(
            *self.command(*cluster.image.entry_point, *arguments)).start()

    def command(self, *words):
        """It runs as process 1 of its namespace, under the pod's user and with no capability."""
        return [*inside(self.sandbox, "--net", "--mount", "--uts"), "env", "-i", f"PATH={PATH}",
                "unshare", "--pid", "--fork", "--kill-child", "unshare",
                f"--map-user={self.user[0]}", f"--map-group={self.user[1]}", f"--root={self.root}",
                *words]

    def zabctl(self, *words, code=0):
        done = run(*self.command("zabctl", *words))
        assert code is None or done.returncode == code, done
        return done.stdout

    def get(self, port, path):
        """The status of an HTTP request from the node, or 0."""
        return int(run(*inside(self.cluster.holder, "--net"), "curl", "--disable", "--silent",
                       "--noproxy", "*", "--max-time", 5, "--output", "/dev/null", "--write-out",
                       "%{http_code}", f"http://{self.address}:{port}{path}").stdout)

    def delete(self):
        os.killpg(self.process.child.pid, signal.SIGTERM)  # unshare leaves it to its child
        assert self.process.wait() == 0
        self.cluster.ip(self.cluster.holder, f"link delete {self.link}")
        self.sandbox.kill()


class Cluster:
    def __init__(self, lab):
        self.lab, self.image = lab, Image(lab.folder / "image")
        self.holder = hold_namespaces(
            lab, ["unshare", "--user", "--map-root-user", "--net"],
            "ip link add name bridge0 up type bridge; ip address add 192.0.2.1/24 dev bridge0\n"
            "ip link add name trial type veth peer name other; ip link delete trial")
        self.numbers = itertools.count(2)
        self.hosts = lab.folder / "hosts"
        self.hosts.touch()
        self.manifest = read_manifest()  # as the operator has edited it
        self.applied, self.secrets, self.pods = None, {}, {}
        self.starts_pods = self.publishes_names = True

    def ip(self, holder, *commands):
        done = run(*inside(holder, "--net"), "env", f"PATH={PATH}", "ip", "-batch", "-",
                   input="".join(f"{command}\n" for command in commands))
        assert done.returncode == 0, done

    @property
    def spec(self):
        return self.applied["StatefulSet", "zabd"]["spec"]

    @property
    def container(self):
        [container] = self.spec["template"]["spec"]["containers"]
        return container

    def selects(self, labels):
        return labels.items() <= self.spec["template"]["metadata"]["labels"].items()

    def claim(self, name):
        return self.lab.folder / f"claim-{name}"

    def project(self, files, mode, folder_mode):
        """Lays files out as the kubelet does: behind links, in a folder that anyone can write."""
        folder = self.lab.folder / f"volume{next(self.numbers)}"
        (folder / "..now").mkdir(parents=True)
        (folder / "..data").symlink_to("..now")
        for name, text in files.items():
            (folder / "..now" / name).write_text(text)
            (folder / "..now" / name).chmod(mode)
            (folder / name).symlink_to(f"..data/{name}")
        folder.chmod(folder_mode)
        return folder

    def make_volumes(self, pod):
        made = {}
        for template in self.spec["volumeClaimTemplates"]:
            name = template["metadata"]["name"]
            made[name] = self.claim(f"{name}-{pod}")
            (made[name] / "lost+found").mkdir(parents=True, exist_ok=True)
        for volume in self.spec["template"]["spec"]["volumes"]:
            if secret := volume.get("secret"):
                files = self.secrets[secret["secretName"]], secret["defaultMode"], 0o3777
            else:
                config = self.applied["ConfigMap", volume["configMap"]["name"]]
                files = config["data"], 0o644, 0o2777
            made[volume["name"]] = self.project(*files)
        return made

    def start(self, name):
        volumes, context = self.make_volumes(name), self.spec["template"]["spec"]["securityContext"]
        mounts = {mount["mountPath"]: (volumes[mount["name"]], mount.get("readOnly", False))
                  for mount in self.container["volumeMounts"]}
        self.pods[name] = Pod(self, name, self.container["args"],
                              (context["runAsUser"], context["runAsGroup"]), mounts)
        if self.publishes_names:
            self.publish_names()
        return self.pods[name]

    def delete(self, name):
        self.pods.pop(name).delete()

    def publish_names(self):
        service = self.applied["Service", self.spec["serviceName"]]
        assert service["spec"]["clusterIP"] == "None" and self.selects(service["spec"]["selector"])
        assert service["spec"]["publishNotReadyAddresses"]
        with open(self.hosts, "r+") as hosts:  # in place, since the file is mounted
            hosts.write("".join(f"{pod.address} {name}.{self.spec['serviceName']}.default.svc\n"
                                for name, pod in self.pods.items()).ljust(1023) + "\n")

    def reconcile(self):
        assert self.spec["podManagementPolicy"] == "Parallel"
        assert self.selects(self.spec["selector"]["matchLabels"])
        wanted = [f"zabd-{n}" for n in range(self.spec["replicas"])]
        for name in set(self.pods) - set(wanted):
            self.delete(name)
        for name in wanted:
            if name not in self.pods and self.starts_pods:
                self.start(name)

    def passes(self, pod, probe):
        target = self.container[probe]["httpGet"]
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        return pod.get(ports[target["port"]], target["path"]) == 200

    def ready(self):
        return [name for name, pod in sorted(self.pods.items())
                if self.passes(pod, "readinessProbe")]

    def allows_eviction(self):
        budget = self.applied["PodDisruptionBudget", "zabd"]["spec"]
        assert self.selects(budget["selector"]["matchLabels"])
        return self.spec["replicas"] - len(self.ready()) < budget["maxUnavailable"]

    def kubectl(self, *words):
        """Returns the command that gives kubectl's output and exit code."""
        match words:
            case "exec", pod, "--", *command:
                return self.pods[pod].command(*command)
            case "create", "secret", "generic", name, "--from-literal", pair:
                self.secrets[name] = dict([pair.split("=", 1)])
            case "apply", "-f", "statefulset.yaml":
                self.applied = copy.deepcopy(self.manifest)
                self.reconcile()
            case "delete", "pod", name:
                self.delete(name)
                self.reconcile()
            case "delete", "pvc", name:
                shutil.rmtree(self.claim(name))
            case _:
                raise AssertionError(f"no stand-in for kubectl {words}")
        return ["true"]

    def sh(self, script, **variables):
        ours, theirs = socket.socketpair()
        ours.settimeout(PATIENCE)
        with ours, ours.makefile() as requests:
            with theirs:
                shell = subprocess.Popen(["sh", "-ec", STAND_INS + script], stdin=theirs,
                                         start_new_session=True, env={"PATH": PATH, **variables})
            try:
                for request in requests:
                    command = self.kubectl(*request.split())
                    ours.sendall(f"{shlex.join(map(str, command))}\n".encode())
                assert shell.wait(PATIENCE) == 0
            finally:
                if shell.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(shell.pid, signal.SIGKILL)
                    shell.wait()
