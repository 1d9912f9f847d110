"""examples/container and docs/containers.md, with their own commands and settings."""
import json
import re
import shutil

import pytest

from faults import NoNamespace
from harness import BUILD, ROOT, run, wait_until
from manual import blocks_in
from pods import Cluster, Pod

PAGE = (ROOT / "docs/containers.md").read_text()
INSTALL, RESIZE, LET_GO = blocks_in(PAGE)
CREATE, AWAIT = INSTALL.split("until")
APPLY = CREATE.splitlines()[-1]


@pytest.fixture
def cluster(lab):
    try:
        return Cluster(lab)
    except NoNamespace as refusal:
        pytest.skip(f"no network namespaces with bridges: {refusal}")


def write_lines(cluster, count):
    data = cluster.manifest["ConfigMap", "zabd"]["data"]
    first = re.search(r"server\.0=.*\n", data["zoo.cfg"])[0]
    data["zoo.cfg"] = re.sub(r"server\..*\n", "", data["zoo.cfg"]) + "".join(
        re.sub(r"\b0\b", str(n), first) for n in range(count))


def install(cluster):
    cluster.sh(INSTALL)
    [line] = re.findall(r"add the line `(.*?)`", PAGE)
    cluster.manifest["ConfigMap", "zabd"]["data"]["zoo.cfg"] += f"{line}\n"
    cluster.sh(APPLY)


def set_replicas(cluster, count):
    cluster.manifest["StatefulSet", "zabd"]["spec"]["replicas"] = count


def await_all(cluster):
    cluster.sh("until" + AWAIT)
    wait_until(lambda: len(cluster.ready()) == cluster.spec["replicas"], "all are ready")


def assert_all_have(cluster, names):
    for pod in cluster.pods.values():
        assert set(pod.zabctl("ls", "/").split()) == {"zookeeper", *names}


def test_the_image_serves_by_itself(cluster, lab):
    image = cluster.image
    planned = run(image.make[0], "--dry-run", *image.make[1:], cwd=ROOT)
    assert planned.returncode == 0 and "-o /built/zabctl" in planned.stdout, planned.stderr
    tag = f"zabd:{run(BUILD / 'zabd', '--version').stdout.split()[1]}"
    spec = cluster.manifest["StatefulSet", "zabd"]["spec"]["template"]["spec"]
    assert spec["containers"][0]["image"] == tag and f"-t {tag} " in PAGE
    (lab.folder / "volume").mkdir()
    for command in (["create", "/kept"], ["stat", "/kept"]):
        pod = Pod(cluster, "c0ffee", image.arguments, image.user,
                  {image.volume: (lab.folder / "volume", False)})
        wait_until(lambda: pod.get(7000, "/readyz") == 200, "it is ready")
        pod.zabctl("--server", pod.address, *command)
        pod.delete()
        assert not re.search("warning|error", pod.process.output())


def test_pods_start_one_by_one_and_their_names_come_late(cluster):
    cluster.starts_pods = cluster.publishes_names = False
    cluster.sh(CREATE)
    for name in ("zabd-2", "zabd-0", "zabd-1"):
        pod = cluster.start(name)
        wait_until(lambda: cluster.passes(pod, "startupProbe"), "it has started")
        pod.process.wait_for("warning: no data yet")
        assert cluster.ready() == []
    assert all(cluster.passes(pod, "livenessProbe") for pod in cluster.pods.values())
    cluster.publish_names()
    await_all(cluster)
    assert [row["id"] for row in json.loads(pod.zabctl("--json", "status"))] == [0, 1, 2]


def test_pods_come_back_at_new_addresses(cluster):
    install(cluster)
    names = sorted(cluster.pods)
    for name in reversed(names):  # as a drain or a rolling update goes
        wait_until(cluster.allows_eviction, "the budget allows it")
        cluster.delete(name)
        assert not cluster.allows_eviction()
        survivor = next(iter(cluster.pods.values()))
        wait_until(lambda: len(cluster.ready()) == 2, "the others serve")
        survivor.zabctl("create", f"/{name}")
        cluster.start(name)
    await_all(cluster)

    cluster.publishes_names = False
    for name in names:
        cluster.delete(name)
    for name in names[1:]:
        cluster.start(name)
    for pod in cluster.pods.values():
        pod.process.wait_for("warning: waiting for a quorum")  # at the addresses that are gone
    cluster.publish_names()
    wait_until(lambda: cluster.ready() == names[1:], "a majority is ready")
    cluster.start(names[0])
    cluster.publish_names()
    await_all(cluster)
    assert_all_have(cluster, names)


def test_a_pod_that_lost_its_volume_is_not_ready_until_it_votes(cluster):
    write_lines(cluster, 5)
    set_replicas(cluster, 5)
    install(cluster)
    cluster.pods["zabd-0"].zabctl("create", "/kept")
    cluster.delete("zabd-4")
    cluster.delete("zabd-0")
    shutil.rmtree(cluster.claim("data-zabd-0"))
    emptied = cluster.start("zabd-0")
    emptied.process.wait_for("member 0 is following")
    wait_until(lambda: cluster.ready() == ["zabd-1", "zabd-2", "zabd-3"], "three are ready")
    assert cluster.passes(emptied, "livenessProbe") and not cluster.allows_eviction()
    assert cluster.pods["zabd-1"].zabctl("status", code=11).endswith(
        "3 of 5 voters count (not 0, 4); the ensemble can take 0 more failures\n")
    cluster.start("zabd-4")
    await_all(cluster)
    assert cluster.allows_eviction()
    assert_all_have(cluster, ["kept"])


def test_from_one_pod_to_three_to_five_and_back(cluster):
    write_lines(cluster, 1)
    set_replicas(cluster, 1)
    install(cluster)
    written = []
    for count in (3, 5, 3, 1):
        written.append(f"step{len(written)}")
        cluster.pods["zabd-0"].zabctl("create", f"/{written[-1]}")
        names = sorted(cluster.pods)
        write_lines(cluster, count)
        set_replicas(cluster, max(count, len(names)))
        cluster.sh(RESIZE, N=str(count), STAYING=" ".join(names[:count]))
        set_replicas(cluster, count)
        cluster.sh(LET_GO, LEAVING=" ".join(names[count:]))
        await_all(cluster)
        assert f"{count} of {count} voters count" in cluster.pods["zabd-0"].zabctl("status")
        assert_all_have(cluster, written)


def test_a_pod_that_loses_its_volume_while_it_is_the_only_one_listed_founds_nothing(cluster):
    install(cluster)
    cluster.pods["zabd-0"].zabctl("create", "/kept")
    write_lines(cluster, 1)
    cluster.sh(APPLY)
    cluster.delete("zabd-0")
    shutil.rmtree(cluster.claim("data-zabd-0"))
    process = cluster.start("zabd-0").process
    assert process.wait() == 1 and "must list the ensemble's members" in process.output()
    write_lines(cluster, 3)
    del cluster.pods["zabd-0"]
    cluster.sh(APPLY)
    await_all(cluster)
    assert_all_have(cluster, ["kept"])


def test_a_pod_with_no_server_line_does_not_serve_alone(cluster):
    write_lines(cluster, 1)
    cluster.sh(CREATE)
    for name in ("zabd-1", "zabd-2"):
        process = cluster.pods[name].process
        assert process.wait() == 1 and f"no server.{name[-1]} line" in process.output()


@pytest.mark.parametrize("host, said", [
    ("zk-12.zk-3.example", "ok: member 12 "), ("node07", "ok: member 7 "),
    ("zk-0", "ok: member 0 "), ("zk", "does not end in a number"),
    ("zk.3", "does not end in a number"), ("zk-99999999999", "does not end in a number")])
def test_the_id_is_the_ordinal_of_the_host_name(cluster, tmp_path, host, said):
    (tmp_path / "zoo.cfg").write_text(f"dataDir={tmp_path}\n")
    done = run("unshare", "--user", "--map-root-user", "--uts", "sh", "-c",
               f'hostname {host} && exec "$@"', "sh", BUILD / "zabd", "--check", "--id", "hostname",
               tmp_path / "zoo.cfg")
    assert said in done.stdout + done.stderr and (done.returncode == 0) == said.startswith("ok")
