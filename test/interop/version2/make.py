"""Makes folder.tar.xz, backup and expected.json: format version 2, as zabd 0.2.0 wrote it.

They hold what those of version1/ do, and each session has a cache lease on its `changed`. They
stand for the data that users have, so no later release may make them again, and this refuses to.

Run it in test/interop as: python3 -m version2.make
"""
import tempfile
from pathlib import Path

from harness import BUILD, Lab, run
from raw import Raw, long, request
from test_import import NULL
from version1.make import make, populate

HERE = Path(__file__).parent
NATIVE, REPORT, ADD_WATCH, RECURSIVE, CONTINUOUS = 0x7a00, 0x7a03, b"\x11", 32, 512
LEASE_NUMBER, LEASE_MS, ASKED_AT = 7, 200, 123456789


def populate_with_lease(server, top):
    """It sends a consistent cache's watch and first report, as docs/remote.md gives them."""
    session = populate(server, top).session
    link = Raw(server.port)
    link.handshake(timeout_ms=60000, session=session, tail=b"\0zab1\0\0\0\2")
    link.send(request(1, NATIVE, ADD_WATCH, RECURSIVE | CONTINUOUS, f"{top}/changed", NULL, False,
                      0, long(0), long(0), long(LEASE_NUMBER), long(LEASE_MS),
                      False, 0, long(0), long(1), False))
    while (reply := link.reply()).xid != 1:
        pass
    assert (reply.error, reply.body[:4]) == (0, bytes(4)), reply
    link.send(request(2, REPORT, long(LEASE_NUMBER), long(reply.zxid), long(ASKED_AT), False))
    while not link.reply().body.endswith(long(ASKED_AT) + bytes(4)):
        pass
    return link


if __name__ == "__main__":
    assert run(BUILD / "zabctl", "--version").stdout == "zabctl 0.2.0\n", "only 0.2.0 makes these"
    for name in ("folder.tar.xz", "backup", "expected.json"):
        (HERE / name).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        try:
            make(lab, HERE, populate_with_lease)
        finally:
            lab.close()
