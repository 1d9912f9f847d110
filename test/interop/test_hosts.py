"""The examples of how a host is built: its own loop, hot configuration, a master with workers."""
import re
import signal

from harness import BUILD, HOST, free_port, wait_until


def test_a_poll_loop_serves_its_own_descriptor_and_the_ensemble(lab):
    first, second, third = members = lab.members("poll_loop")
    first.child.stdin.write(b"one\ntw")
    for member in members:
        member.wait_for("message: one\n")
    second.child.stdin.write(b"x" * 1000 + b"\n")  # half a line does not hold up the first
    first.wait_for(f"message: {'x' * 256}\n")
    third.kill()
    first.child.stdin.write(b"o\n")
    second.wait_for("message: two\n")
    third.start().wait_for("message: two\n")
    first.child.stdin.write(b"last\n")
    assert first.wait() == 0  # the close finishes the open write
    wait_until(lambda: all("message: last\n" in member.output() for member in (second, third)),
               "the others have the last line")
    assert [second.wait(), third.wait()] == [0, 0]


def test_workers_join_leave_and_shut_down_together(lab):
    port, program = free_port(), BUILD / "examples/workers"
    master = lab.process(program, "master", port, lab.folder / "data").start()
    a, b, c = (lab.process(program, "worker", f"{HOST}:{port}", name) for name in "abc")

    def await_shares(*crew):
        wait_until(lambda: master.output().endswith(f"workers: {len(crew)}\n") and
                   all(worker.output().endswith(f"share {n} of {len(crew)}\n")
                       for n, worker in enumerate(crew, 1)), f"{len(crew)} share the work")

    await_shares(b.start())
    await_shares(a.start(), b, c.start())
    assert a.stop() == 0
    await_shares(b, c)
    b.kill()
    await_shares(c)
    master.kill()
    a.start()
    master.start()
    await_shares(a, c)

    c.send_signal(signal.SIGSTOP)
    master.send_signal(signal.SIGTERM)
    assert a.wait() == 0
    wait_until(lambda: master.output().endswith("workers: 1\n"), "one is left")
    assert master.running()
    c.send_signal(signal.SIGCONT)
    assert [c.wait(), master.wait()] == [0, 0]
    assert c.output().endswith("leaving\n") and master.output().endswith("workers: 0\n")
    master.start()
    await_shares(b.start())


def test_threads_see_whole_configurations_in_order_and_through_an_outage(lab, connect):
    server = lab.standalone()
    host = lab.process(BUILD / "examples/hot_config", server.address).start()

    def routes():
        return [re.findall(f"thread {n} routes to (.*)", host.output()) for n in (1, 2, 3, 4)]

    def await_route(route):
        wait_until(lambda: all(seen[-1:] == [route] for seen in routes()), f"all route to {route}")

    def configure(client, number, operation="set_data"):
        multi = client.transaction()
        getattr(multi, operation)("/config/host", b"host%d" % number)
        getattr(multi, operation)("/config/port", b"%d" % number)
        multi.commit()

    await_route("localhost:80")
    client = connect(server)
    client.create("/config")
    configure(client, 100, "create")
    for number in range(101, 301):
        configure(client, number)
    await_route("host300:300")
    client.stop()
    server.kill()
    await_route("host300:300 (stale)")
    wait_until(server.start().mode, "it serves again")
    configure(connect(server), 301)
    await_route("host301:301")
    assert host.stop() == 0

    for seen in routes():
        pairs = [route.split()[0].split(":") for route in seen]
        assert all(name == ("localhost" if port == "80" else f"host{port}") for name, port in pairs)
        ports = [int(port) for _, port in pairs]
        assert ports == sorted(ports)
