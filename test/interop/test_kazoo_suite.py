"""kazoo's own tests, run where Debian installs them, with zabd in the place of `java`.

They use fixed ports, and dial addresses where they expect nobody. So each shard has a network
namespace with loopback alone, and a process namespace that takes its servers along when it ends.
"""
import contextlib
import os
import re
import sys
import warnings
from pathlib import Path

import kazoo

from harness import BUILD, ROOT, run, wait_until

SUITE = Path(kazoo.__file__).parent / "tests"
SHARDS = 8  # the tests mostly sleep
EXPECTED = 305  # of the 479 in kazoo 2.8.0
# Some tests allow a fixed 0.1 s. test_lock hangs if the next contender takes the lock before the
# main thread has seen it free, and test_lock_many_threads if a thread sleeps through its barrier.
# test_invalid_sasl_auth gets a time-out if the refusal comes before its main thread has woken.
# A busy machine can fail those, so a few may have a second run, alone.
REPEATED_MAX = 4
EXCLUDED = {
    "test_eventlet_handler.py": "repeats other tests on green threads",
    "test_gevent_handler.py": "repeats other tests on green threads",
    "test_utils.py::TestCreateTCPConnection::test_timeout_arg_eventlet": "needs green threads",
    "test_sasl.py::TestSASLGSSAPIAuthentication": "zabd has no Kerberos",
    "test_build.py": "checks kazoo's own CI, and skips itself elsewhere",
}

PYTEST = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", "-c", os.devnull,
          "--rootdir", SUITE, "--disable-warnings", "--color=no"]
ISOLATED = ["unshare", "--user", "--map-root-user", "--net", "--pid", "--mount-proc",
            "--kill-child", "sh", "-c",
            'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', "sh"]


def collect():
    listed = run(*PYTEST, "--collect-only", "-q", SUITE)
    assert listed.returncode == 0, listed.stdout
    names = re.findall(r"^test_\w+\.py::\S+$", listed.stdout, re.M)
    for excluded in EXCLUDED:
        kept = [name for name in names if not f"{name}::".startswith(f"{excluded}::")]
        assert kept != names, f"{excluded} is not in the suite"
        names = kept
    return names


def start(lab, names):
    log = lab.folder / f"kazoo{len(lab.processes)}.log"
    return lab.process(
        *ISOLATED, "env", "-C", SUITE, f"PATH={ROOT}/test/interop/stand_in:{os.environ['PATH']}",
        f"ZAB_BUILD={BUILD.resolve()}", f"TMPDIR={lab.folder}", "ZOOKEEPER_VERSION=3.9.0",
        "ZOOKEEPER_CLASSPATH=unused", *PYTEST, "-v", "--tb=short", f"--log-file={log}",
        "-o", "faulthandler_timeout=40", *names).start()


def wait_for_all(shards):
    """Until each has ended or hangs. A hang leaves the stacks of its threads in the output."""
    def progress():
        return [shard.output() for shard in shards if shard.running()]

    with contextlib.suppress(AssertionError):
        while seen := progress():
            wait_until(lambda: progress() != seen, "a test ends")
    for shard in shards:
        shard.kill()


def failures(lab, groups):
    """Runs each group of tests in a shard. After one that hangs, the rest get a new shard."""
    failed = set()
    while groups and len(failed) <= REPEATED_MAX:
        shards = [start(lab, group) for group in groups]
        wait_for_all(shards)
        for shard, group in zip(shards, groups):
            verdicts = re.findall(r"^(\S+) (PASSED|FAILED|ERROR|SKIPPED)", shard.output(), re.M)
            failed |= {name for name, verdict in verdicts if verdict != "PASSED"}
            group[:] = [name for name in group if name not in dict(verdicts)]
            if group:
                failed.add(group.pop(0))
        groups = [group for group in groups if group]
    return failed.union(*groups)


def test_kazoo_passes_its_own_tests(lab):
    names = collect()
    assert len(names) == EXPECTED
    failed = failures(lab, [names[n::SHARDS] for n in range(SHARDS)])
    if 0 < len(failed) <= REPEATED_MAX:
        warnings.warn(f"repeating {sorted(failed)}")
        failed = failures(lab, [[name] for name in failed])
    assert not failed

    # kazoo only logs how a server ended. SIGTERM may come before zabd has begun to catch it.
    logs = "".join(log.read_text(errors="replace") for log in lab.folder.glob("*.log"))
    assert set(re.findall(r"terminated with (\S+) return code", logs)) <= {"-15"}
