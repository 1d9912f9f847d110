"""The examples of how a host is built: its own loop, hot configuration, a master with workers."""
from harness import wait_until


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
