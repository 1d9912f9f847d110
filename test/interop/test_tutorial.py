"""What the tutorial asks its reader to try. test_docs.py runs the programs that stand alone."""
import re
import signal
from types import SimpleNamespace

from harness import HOST, ROOT, free_port, run, wait_until
from test_docs import BLOCK, build

PAGE = (ROOT / "docs/tutorial.md").read_text()


def program(name, folder, page=PAGE):
    [source] = [block for block, _ in BLOCK.findall(page) if block.startswith(f"/* {name}.c */")]
    return build(page, source, folder / name)


def test_the_unit_test_catches_a_broken_fence(tmp_path):
    broken = PAGE.replace(".path = grant->path", '.path = "/"')
    ran = run(program("test", tmp_path, broken), cwd=tmp_path)
    assert ran.returncode == -signal.SIGABRT and "&stale" in ran.stderr


def test_each_job_runs_once_through_a_kill_and_a_close(lab, connect, tmp_path):
    member, submit = program("member", tmp_path), program("submit", tmp_path)
    peers = ",".join(f"{n}=localhost:{free_port()}" for n in (1, 2, 3))
    ports = [free_port() for _ in range(3)]
    servers = ",".join(f"{HOST}:{port}" for port in ports)
    members = [lab.process(member, n, peers, f"data{n}", port).start()
               for n, port in enumerate(ports, 1)]

    def runner_of(job):
        done = run(submit, servers, job)
        assert done.returncode == 0, done.stderr
        return wait_until(lambda: [one for one in members if f"ran /done/{job}-" in one.output()],
                          f"{job} has run")[0]

    def await_roles():
        wait_until(lambda: all(re.search(r"(following|leading) \n(ran .*\n)*\Z", one.output())
                               for one in members if one.running()), "they have a leader")

    await_roles()
    client = connect(SimpleNamespace(address=servers))
    wait_until(lambda: client.exists("/jobs"), "the scheduler is ready")
    client.stop()
    first = runner_of("a")
    first.kill()
    second = runner_of("b")
    first.start()
    wait_until(lambda: first.output().count("looking") > 1, "it has started again")
    await_roles()
    assert second.stop(signal.SIGINT) == 0
    runner_of("c")
    ran = re.findall(r"ran /done/(\w)-", "".join(one.output() for one in members))
    assert sorted(ran) == ["a", "b", "c"]
