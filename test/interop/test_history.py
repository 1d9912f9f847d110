"""What `zabctl watch --from` replays to a stranger."""
import json

import pytest
from kazoo.security import make_digest_acl

from harness import BUILD, Ensemble, run


@pytest.mark.parametrize("deleted", [False, True])
def test_a_closed_znodes_past_stays_hidden_after_a_restart(lab, connect, deleted):
    server = lab.standalone()
    zk = connect(server, auth_data=[("digest", "ann:secret")])
    zk.create("/app/db", b"password", makepath=True)
    zk.create("/app/db/user")
    zk.set_acls("/app/db", [make_digest_acl("ann", "secret", all=True)])
    if deleted:
        zk.delete("/app/db", recursive=True)
    zk.create("/app/end")
    for _ in range(2):
        done = run(BUILD / "zabctl", "--server", server.address, "--json", "watch", "--recursive",
                   "--from", 0, "--count", 2, "/app")
        changes = [json.loads(line) for line in done.stdout.splitlines()]
        assert [change["path"] for change in changes] == ["/app", "/app/end"]
        server.stop()
        Ensemble([server]).start()
