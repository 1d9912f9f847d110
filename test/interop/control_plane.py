"""statefulset.yaml on Kubernetes' own API server and controllers: `make test-kubernetes`.

pods.py assumes what these do with the manifest, and here they are asked. There is no node, so no
container runs, and the test takes the parts of the scheduler and the kubelets."""
import json

import pytest

from harness import HOST, run, wait_until
from pods import FOLDER, hold_namespaces, inside

PODS = ["zabd-0", "zabd-1", "zabd-2"]


class ControlPlane:
    """It has a network namespace of its own, with only loopback."""

    def __init__(self, lab):
        holder = hold_namespaces(lab, ["unshare", "--user", "--map-root-user", "--net"],
                                 "ip link set lo up")
        self.enter = [*inside(holder, "--net"), "env", f"HOME={lab.folder}"]
        self.config, key, users = (lab.folder / name for name in ("config", "key.pem", "users"))
        assert run("openssl", "genrsa", "-out", key).returncode == 0
        users.write_text("token,admin,admin,system:masters\n")
        self.config.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {
                "server": f"https://{HOST}:6443", "certificate-authority": "certs/apiserver.crt"}}],
            "users": [{"name": "test", "user": {"token": "token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}))
        lab.process(*self.enter, "etcd").start()
        lab.process(*self.enter, "kube-apiserver", f"--etcd-servers=http://{HOST}:2379",
                    f"--advertise-address={HOST}", "--endpoint-reconciler-type=none",
                    "--cert-dir=certs", f"--token-auth-file={users}",
                    "--service-cluster-ip-range=198.51.100.0/24", "--service-account-issuer=test",
                    f"--service-account-key-file={key}",
                    f"--service-account-signing-key-file={key}").start()
        wait_until(lambda: self.attempt("get", "namespace", "default").returncode == 0, "it serves")
        lab.process(*self.enter, "kube-controller-manager", f"--kubeconfig={self.config}",
                    "--leader-elect=false", "--secure-port=0",
                    "--controllers=serviceaccount,statefulset,disruption,endpoint").start()

    def attempt(self, *words, **options):
        return run(*self.enter, "kubectl", f"--kubeconfig={self.config}", *words, **options)

    def kubectl(self, *words, **options):
        done = self.attempt(*words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, what, path):
        return sorted(self.attempt("get", what, f"--output=jsonpath={{{path}}}").stdout.split())

    def report(self, pod, is_ready):
        status = {"phase": "Running", "podIP": f"192.0.2.{2 + PODS.index(pod)}",
                  "conditions": [{"type": "Ready", "status": str(is_ready)}]}
        self.kubectl("patch", "pod", pod, "--subresource=status", "--patch",
                     json.dumps({"status": status}))

    def post(self, pod, action, body):
        """Returns whether the server accepts it."""
        return self.attempt("create", "--filename=-", "--raw",
                            f"/api/v1/namespaces/default/pods/{pod}/{action}",
                            input=json.dumps({"metadata": {"name": pod}, **body})).returncode == 0

    def may_evict(self, pod):
        return self.post(pod, "eviction?dryRun=All",
                         {"apiVersion": "policy/v1", "kind": "Eviction"})

    def apply(self, manifest):
        return self.attempt("apply", "--validate=strict", "--warnings-as-errors", "--filename=-",
                            input=manifest)


@pytest.fixture
def plane(lab):
    made = ControlPlane(lab)
    made.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted",
                 "pod-security.kubernetes.io/warn=restricted")
    return made


def test_the_manifest_does_what_the_stand_in_assumes(plane):
    manifest = (FOLDER / "statefulset.yaml").read_text()
    done = plane.apply(manifest)
    assert done.returncode == 0, done.stderr
    wait_until(lambda: plane.get("pods", ".items[*].metadata.name") == PODS, "none waits its turn")
    assert plane.get("pvc", ".items[*].metadata.name") == [f"data-{pod}" for pod in PODS]

    for pod in PODS:
        assert plane.post(pod, "binding", {"target": {"name": f"node-of-{pod}"}})
        plane.report(pod, is_ready=pod != "zabd-2")
    wait_until(lambda: plane.get("endpoints/zabd", "..addresses[*].hostname") == PODS,
               "all have names")
    wait_until(lambda: plane.get("endpoints/zabd-client", "..addresses[*].targetRef.name")
               == PODS[:2], "clients get the ready ones")
    wait_until(lambda: plane.get("pdb/zabd", ".status.currentHealthy") == ["2"], "two count")
    assert not plane.may_evict("zabd-0")
    plane.report("zabd-2", is_ready=True)
    wait_until(lambda: plane.may_evict("zabd-0"), "the budget allows it")

    # A change of size touches neither the pods that stay nor the volumes of those that leave.
    smaller = manifest.replace("replicas: 3", "replicas: 1").replace("server.2=", "# server.2=")
    assert plane.apply(smaller).returncode == 0
    wait_until(lambda: plane.get("pods", ".items[?(@.metadata.deletionTimestamp)].metadata.name")
               == PODS[1:], "only the leavers are told to stop")
    assert len(plane.get("pvc", ".items[*].metadata.name")) == 3

    assert "unknown field" in plane.apply(manifest.replace("minReadySeconds", "minReady")).stderr
    assert "PodSecurity" in plane.apply(manifest.replace("drop: [ALL]", "drop: []")).stderr
