"""zabd's metrics and probes, as Prometheus's own parser and an HTTP client see them."""
import http.client
import re
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import BUILD, HOST, PATIENCE, ROOT, free_port, run, wait_until


def add_port(server):
    server.http = free_port()
    with server.config.open("a") as config:
        config.write(f"metricsProvider.httpPort={server.http}\n")
    return server


def get(server, path, host=HOST):
    link = http.client.HTTPConnection(host, server.http, timeout=PATIENCE)
    try:
        link.request("GET", path)
        reply = link.getresponse()
        return reply.status, reply.read().decode(), reply.getheader("Content-Type")
    finally:
        link.close()


def families(server):
    status, text, kind = get(server, "/metrics")
    assert (status, kind) == (200, "text/plain; version=0.0.4; charset=utf-8")
    return list(text_string_to_metric_families(text))


def scrape(server):
    """The values by name, then the values of any labels."""
    return {" ".join([sample.name[len("zab_"):], *sample.labels.values()]): sample.value
            for family in families(server) for sample in family.samples}


@pytest.fixture
def alone(lab):
    server = add_port(lab.server()).start()
    server.wait_for(f"metrics are on {HOST} port {server.http}\n")
    wait_until(lambda: get(server, "/readyz")[:2] == (200, "ok\n"), "it is ready")
    return server


def test_the_figures_follow_what_a_client_does(alone, connect):
    client = connect(alone)
    wait_until(lambda: scrape(alone)["applied_total"] == 1, "the session is counted")
    before = scrape(alone)
    for n in range(10):
        client.create(f"/n{n}", b"x" * 100, ephemeral=n < 3)
    client.get("/n0", watch=lambda _: None)
    after = scrape(alone)
    grown = {name: after[name] - before[name] for name in after}
    assert [grown[name] for name in ("proposals_total", "applied_total", "commit_seconds_count",
                                     "znodes", "ephemerals", "watches", "tree_bytes")] == [
        10, 10, 10, 10, 3, 1, 1030]
    assert grown["requests_total"] >= 11 and grown["flush_seconds_count"] >= 10
    assert grown["logged_bytes_total"] == grown["log_bytes"] > 1030
    assert after["sessions"] == after["connections"] == after["role leading"] == 1

    for name in ("commit_seconds", "flush_seconds"):
        buckets = [(float(key.split()[1]), after[key]) for key in after if f"{name}_bucket" in key]
        bounds, counts = zip(*buckets)
        assert bounds == (*(32 * 2 ** n / 1e6 for n in range(19)), float("inf"))
        assert list(counts) == sorted(counts) and counts[-1] == after[f"{name}_count"]
        within = [b - a for a, b in zip((0, *counts), counts)]
        least = sum(bound * count for bound, count in zip((0, *bounds), within))
        most = sum(bound * count for bound, count in zip(bounds, within) if count)
        assert least < after[f"{name}_sum"] <= most


def test_srst_forgets_the_longest_turn_but_not_the_histogram(alone, connect):
    batch = connect(alone).transaction()
    for n in range(15000):
        batch.create(f"/n{n}")
    batch.commit()
    before = scrape(alone)
    assert 0 < before["longest_turn_cpu_seconds"] <= before["longest_turn_seconds"]
    wait_until(lambda: alone.word("srst") and scrape(alone)["longest_turn_seconds"]
               < before["longest_turn_seconds"], "the longest turn is forgotten")
    assert scrape(alone)["turn_seconds_sum"] > before["turn_seconds_sum"]


def test_the_manual_lists_each_metric_and_no_other(alone):
    served = families(alone)
    assert all(family.documentation and family.type != "unknown" for family in served)
    names = {family.name + "_total" * (family.type == "counter") for family in served}
    manual = (ROOT / "docs" / "metrics.md").read_text()
    rows = "".join(re.findall(r"^\| `zab_[^|]*\| (?:counter|gauge|histogram) ", manual, re.M))
    assert set(re.findall(r"zab_\w+", rows)) == names
    alerts = manual.partition("## What to alert on")[2].partition("\n## ")[0]
    used = {re.sub("_(bucket|count)$", "", name) for name in re.findall(r"zab_\w+", alerts)}
    assert used and used <= names


def test_readiness_follows_the_quorum_and_liveness_does_not(lab):
    ensemble = lab.ensemble()
    first, *others = [add_port(server) for server in ensemble.servers]
    first.start().wait_for("metrics are on")
    status, text, _ = get(first, "/readyz")
    assert status == 503 and re.fullmatch(r"looking: no data yet.*: 2, 3\n", text)
    assert get(first, "/healthz")[0] == 200
    for server in others:
        server.start()
    wait_until(lambda: scrape(ensemble.leader())["synced_voters"] == 2, "both have caught up")
    wait_until(lambda: all(scrape(server)["votes"] for server in ensemble.servers), "all vote")

    survivor = ensemble.followers()[0]
    before = scrape(survivor)
    ensemble.leader().kill()
    wait_until(lambda: scrape(survivor)["epoch"] > before["epoch"], "there is a new leader")
    after = scrape(survivor)
    assert after["elections_total"] > before["elections_total"]
    assert after["leader_losses_total"] > before["leader_losses_total"]
    for server in ensemble.servers:
        if server is not survivor:
            server.kill()
    wait_until(lambda: "waiting for a quorum" in get(survivor, "/readyz")[1], "it is not ready")
    assert get(survivor, "/healthz")[0] == 200 and scrape(survivor)["serves"] == 0


def test_silent_clients_hold_up_neither_probes_nor_writes(alone, connect):
    silent = [socket.create_connection((HOST, alone.http), PATIENCE) for _ in range(200)]
    assert get(alone, "/healthz")[0] == 200
    connect(alone).create("/a")
    for link in silent:
        with link:
            assert link.recv(1) == b""


def test_it_listens_only_where_it_is_told(lab):
    server = add_port(lab.server("metricsProvider.httpHost=127.0.0.2"))
    checked = run(BUILD / "zabd", "--check", server.config)
    assert f"ok: metrics would be on 127.0.0.2 port {server.http}\n" in checked.stdout
    server.start().wait_for("metrics are on")
    assert get(server, "/healthz", "127.0.0.2")[0] == 200
    with pytest.raises(ConnectionRefusedError):
        get(server, "/healthz")


def test_a_busy_port_stops_the_start(lab):
    server = add_port(lab.server())
    with socket.create_server((HOST, server.http)):
        assert server.start().wait() == 1
    assert (f"error: metrics: cannot listen on {HOST} port {server.http}: Address already in use"
            in server.output())
