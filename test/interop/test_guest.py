"""The library in someone else's process. guest/ has the host, whose scenes check themselves."""
import re

import pytest

from harness import BUILD, ROOT, free_port, run

GUEST = BUILD / "test/guest"
SCENES = ["fork", "restart", "crash", "forked_kit", "fault", "overflow", "longjmp", "waker",
          "failed_factory", "no_fallocate", "no_threads", "no_descriptors"]


def must(*command, **options):
    """Returns the output of a command that succeeds with no warning."""
    done = run(*command, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def play(scene, folder, command=(GUEST,), ports=3):
    folder.mkdir(exist_ok=True)
    return must(*command, scene, *(free_port() for _ in range(ports)), cwd=folder)


@pytest.mark.parametrize("scene", SCENES)
def test_a_scene(scene, tmp_path):
    play(scene, tmp_path)


def test_the_child_tries_every_function_that_takes_a_handle():
    headers = "".join(path.read_text() for path in (ROOT / "include/zab").glob("*.h"))
    handle = r"\bzab_(node|tree|broadcast|session|claim|cache|view|task) \*\w"
    names = {name.removesuffix("_sized")
             for name, parameters in re.findall(r"^ZAB_API [^(]*?(\w+)\((.*?)\);", headers,
                                                re.M | re.S) if re.search(handle, parameters)}
    source = (ROOT / "test/interop/guest/forks.c").read_text()
    tries = source[source.index("static void try_"):source.index("void scene_daemon")]
    assert "zab_close" in names
    assert {name for name in names if f"{name}(" not in tries} == set()


def test_a_daemon_is_told_why_and_can_open_its_own(tmp_path):
    inherited, own = play("daemon", tmp_path).splitlines()
    assert "open it after forking or daemonizing" in inherited and own == "success"


@pytest.mark.parametrize("inside", ["libzab.so", "a plug-in"])
def test_a_look_up_outlives_dlclose(inside, tmp_path):
    must("cc", "-pthread", "-rdynamic", f"-I{ROOT}/include", ROOT / "test/interop/unloader.c",
         "-o", tmp_path / "unloader")
    shared = BUILD / "libzab.so"
    if inside == "a plug-in":
        shared = tmp_path / "plug-in.so"
        must("cc", "-shared", "-pthread", "-Wl,-u,zab_open", BUILD / "libzab.a", "-o", shared)
    must(tmp_path / "unloader", shared)


def test_calls_need_no_more_stack_than_the_header_says(tmp_path, figure):
    header = (ROOT / "include/zab/common.h").read_text()
    small, large = (int(size) for size in re.findall(r"needs (\d+) KiB", header))
    used = dict(line.split() for line in play("stack", tmp_path).splitlines())
    assert set(used) == {"open", "calls", "process", "close", "offline", "kit"}
    for name, size in used.items():
        assert figure(f"KiB for {name}", int(size) / 1024) < (small if name == "calls" else large)


@pytest.mark.parametrize("ports", [0, 99], ids=["alone", "in ensembles"])
@pytest.mark.parametrize("scene", ["crowd", "threaded_crowd"])
def test_a_hundred_nodes_fit_in_one_process(scene, ports, tmp_path, figure):
    """The scene may have 1,024 descriptors and must leave its host some. Its workers must end."""
    assert figure("descriptors", int(play(scene, tmp_path, ports=ports))) < 920
    sizes = [path.stat() for path in tmp_path.rglob("*")]
    assert figure("MB", sum(max(each.st_size, each.st_blocks * 512) for each in sizes) / 1e6) < 50
