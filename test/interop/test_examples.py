"""The example programs and the demo."""
import os
import re
import signal
import socket
from collections import namedtuple

from harness import BUILD, HOST, ROOT, VALGRIND, free_port, run, wait_until

Work = namedtuple("Work", "token at until member")


def work_of(members):
    """Every act as leader so far, by token. All members read the same clock."""
    line = re.compile(r"works token=(\d+) at=(\d+) until=(\d+)")
    return sorted(Work(*map(int, found), n)
                  for n, member in enumerate(members) for found in line.findall(member.output()))


def next_leader(members, token=0):
    return wait_until(lambda: [work for work in work_of(members) if work.token > token],
                      "a new leader works")[-1]


def test_elected_leaders_never_overlap(lab):
    members = lab.members("election")
    leader = next_leader(members)
    resigned = None
    for number in (signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM, signal.SIGSTOP, signal.SIGKILL):
        victim = members[leader.member]
        resigned = leader.token if number == signal.SIGTERM else resigned
        if number == signal.SIGSTOP:
            victim.send_signal(number)
        else:
            victim.stop(number)
        leader = next_leader(members, leader.token)
        if number == signal.SIGSTOP:
            losses = victim.output().count("lost")
            victim.send_signal(signal.SIGCONT)
            wait_until(lambda: victim.output().count("lost") > losses, "it hears of its loss")
        else:
            victim.start()
    for member in members:
        member.kill()
    for member in members:
        member.start()
    next_leader(members, leader.token)

    history = work_of(members)
    held_until = 0
    for earlier, later in zip(history, history[1:]):
        # One that resigns gives up the rest of its time.
        held_until = max(held_until, earlier.at if earlier.token == resigned else earlier.until)
        assert earlier.at < earlier.until
        if earlier.token == later.token:
            assert earlier.member == later.member
        else:
            assert held_until <= later.at


def test_the_election_example_is_short():
    assert len((ROOT / "examples/election.c").read_text().splitlines()) <= 62


def test_valgrind_finds_no_leak_in_the_election(lab):
    members = lab.members("election", wrapper=VALGRIND)
    leader = next_leader(members)
    while leader.member != 0:
        assert members[leader.member].stop() == 0
        members[leader.member].start()
        leader = next_leader(members, leader.token)
    assert members[0].stop() == 0
    assert "All heap blocks were freed" in members[0].output()


def expect_no_salvage(lab, folder):
    """zabctl lacks the host's machine, and must suggest nothing that cannot help."""
    refused = run(BUILD / "zabctl", "salvage", folder, lab.folder / "new")
    assert refused.returncode == 1 and "`machine` and `with_tree`" in refused.stderr
    assert "--yes" not in refused.stderr and "--until" not in refused.stderr


def test_the_counter_adds_each_number_once(lab):
    members = lab.members("counter")
    for member, number in zip(members, (b"1\n", b"1000\n", b"1000000\n")):
        member.child.stdin.write(number * 100)
    for member in members:
        member.wait_for("total 100100100\n")
    members[0].kill()
    members[1].child.stdin.write(b"-100\n")
    members[2].wait_for("total 100100000\n")
    members[0].log.unlink()
    members[0].start().wait_for("total 100100000\n")
    assert [member.wait() for member in members] == [0, 0, 0]
    expect_no_salvage(lab, lab.folder / "counter1")


def test_a_deposed_leader_is_fenced_off(lab):
    def tickets():
        line = re.compile(r"ticket (\d+) token=(\d+)")
        return sorted((*map(int, found), n) for n, member in enumerate(members)
                      for found in line.findall(member.output()))

    members = lab.members("fenced")
    _, token, first = wait_until(tickets, "a leader takes a ticket")[-1]
    members[first].send_signal(signal.SIGSTOP)
    wait_until(lambda: tickets()[-1][1] > token, "another takes over")
    members[first].send_signal(signal.SIGCONT)
    members[first].wait_for(f"fenced off token={token}\n")
    numbers, tokens, _ = zip(*tickets())
    assert len(set(numbers)) == len(numbers) and list(tokens) == sorted(tokens)

    members[first].kill()
    folder = lab.folder / f"fenced{first + 1}"
    printed = run(BUILD / "zabctl", "print", folder)
    assert printed.returncode == 0 and "; command" in printed.stdout
    assert "a host's machine" in printed.stderr
    expect_no_salvage(lab, folder)


def test_the_unit_test_passes_and_a_seed_repeats():
    done = run(BUILD / "examples/unit_test")
    assert (done.returncode, done.stdout) == (0, "seeds passed: 100\n"), done.stderr
    first, again, other = (run(BUILD / "examples/unit_test", seed).stdout for seed in "778")
    assert "partition:" in first
    assert first == again != other


def test_the_custom_backends_pass_the_checks_and_carry_a_write():
    done = run(BUILD / "examples/backends")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [
        "the transport keeps its duties", "the storage keeps its duties", "member 3 reads hello"]


def test_the_demo_passes_though_its_first_port_is_busy():
    port = free_port()
    before = set(BUILD.glob("demo.*"))
    with socket.create_server((HOST, port)):
        done = run("sh", ROOT / "examples/demo.sh", BUILD,
                   env={**os.environ, "DEMO_PORT": str(port)})
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("-> /greeting = hello") == 2
    assert set(BUILD.glob("demo.*")) == before
