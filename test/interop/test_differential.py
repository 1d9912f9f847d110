"""zabd against ZooKeeper. `make differential` runs the same comparison for much longer."""
import re
from pathlib import Path

import pytest

import differential
import raw
import reference
from harness import ROOT
from twins import Mismatch

OUTCOMES = {
    **dict.fromkeys(differential.CREATES, [0, -5, -8, -101, -102, -108, -110, -114, -125]),
    raw.DELETE: [0, -5, -8, -101, -102, -103, -111], raw.SET_DATA: [0, -8, -101, -102, -103, -125],
    raw.SET_ACL: [0, -5, -8, -101, -102, -103, -114], raw.EXISTS: [0, -5, -8, -101, -102],
    **dict.fromkeys([raw.GET_DATA, raw.GET_ACL, raw.GET_CHILDREN, raw.GET_CHILDREN2,
                     raw.COUNT_BELOW], [0, -5, -101, -102]),
    **dict.fromkeys([raw.MULTI, raw.MULTI_READ, raw.SYNC, raw.ADD_WATCH, raw.SET_WATCHES,
                     raw.SET_WATCHES2, raw.GET_EPHEMERALS], [0, -5]),
    **dict.fromkeys([raw.CHECK_WATCHES, raw.REMOVE_WATCHES], [0, -5, -121]),
    **dict.fromkeys([raw.PING, raw.WHO_AM_I, raw.CLOSE_SESSION], [0]),
    raw.AUTH: [0, -115], raw.RECONFIG: [-123]}


def documented():
    page = (ROOT / "docs/zookeeper.md").read_text()
    return set(re.findall(r"^\| \*(.+?)\* \|", page, re.M))


def test_each_allowance_is_a_row_of_the_manual():
    source = Path(differential.__file__).read_text()
    assert set(re.findall(r'differs\(\s*"(.+?)"', source)) == documented()


def test_they_agree(lab):
    done = differential.compare(lab, seed=1, requests=60000)
    wanted = {(opcode, error) for opcode, errors in OUTCOMES.items() for error in errors}
    assert wanted - set(done.twins.outcomes) == set()
    assert all(done.twins.events[kind] > 100 for kind in (1, 2, 3, 4))
    assert set(done.differences) == documented()


@pytest.mark.parametrize("ignored, settings, symptom", [
    (["events at the close"], [], r"ZooKeeper: .*events=\[\("),
    (["exists needs READ"], [], r"zabd: .*-102"),
    (["create2 in a multi"], [], r"zabd: .*\(15, 0,"),
    ([], ["enforceQuota=false"], r"ZooKeeper: .*-125")])
def test_a_difference_is_caught(lab, ignored, settings, symptom):
    is_moot = set(ignored) & set(differential.BEFORE_3_9)
    if is_moot and reference.release(reference.zookeeper(lab)) >= (3, 9):
        pytest.skip("this release does not differ there")
    with pytest.raises(Mismatch) as caught:
        differential.compare(lab, 1, 60000, ignored, settings)
    assert re.search(symptom, str(caught.value).rpartition("request:")[2])
