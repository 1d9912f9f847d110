import itertools
import signal

import pytest
from kazoo.client import KazooClient
from kazoo.retry import KazooRetry

from harness import PATIENCE, Lab
from raw import Raw

_names = itertools.count()


@pytest.fixture(autouse=True)
def time_limit():
    """kazoo's blocking calls have no limit of their own."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test ran out of time"))
    signal.setitimer(signal.ITIMER_REAL, 4 * PATIENCE, PATIENCE)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.fixture
def figure(record_property):
    """Notes a measurement for the end of the run, and returns it."""
    def note(unit, value):
        record_property(unit, round(value, 2))
        return value
    return note


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    for report in sorted(reports, key=lambda report: report.nodeid):
        if figures := [f"{value} {unit}" for unit, value in report.user_properties]:
            terminalreporter.write_line(f"{report.head_line}: {'; '.join(figures)}")


@pytest.fixture
def lab(tmp_path):
    made = Lab(tmp_path)
    yield made
    made.close()


@pytest.fixture(scope="session")
def trio(tmp_path_factory):
    """Three servers, shared by the tests that do them no harm."""
    made = Lab(tmp_path_factory.mktemp("trio"))
    try:
        yield made.ensemble().start()
    finally:
        made.close()


@pytest.fixture
def connect(lab):
    """Starts kazoo clients, which stop before the lab's servers do."""
    clients = []

    def start(target, timeout=30, **options):
        retry = KazooRetry(max_tries=-1, delay=0.05, max_delay=0.2)
        clients.append(KazooClient(target.address, timeout, connection_retry=retry, **options))
        clients[-1].start(PATIENCE)
        return clients[-1]

    yield start
    for client in clients:
        client.stop()
        client.close()


@pytest.fixture
def dial():
    """Opens raw connections."""
    links = []

    def start(server, handshake=True, **options):
        links.append(Raw(server.port))
        if handshake:
            links[-1].handshake(**options)
        return links[-1]

    yield start
    for link in links:
        link.close()


@pytest.fixture
def zk(trio, connect):
    """A client of a follower."""
    return connect(trio.followers()[0])


@pytest.fixture
def top(zk):
    """A znode for this test alone. A session opened afterwards sees it on any server."""
    return zk.create(f"/test{next(_names)}")
