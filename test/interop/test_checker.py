"""The torture's checker passes a sound history, and rejects each doctored one."""
import pytest

from checker import (BAD_VERSION, COUNTER, OK, REFUSED, Entry, History, Hold, Op, State,
                     shortfalls, violations)


def sound():
    def op(session, start, *fields, outcome=OK, **answer):
        return Op(*fields, session=session, start=start, end=start + 1, outcome=outcome, **answer)
    return History(
        ops=[op(1, 0, "write", "a", "/r", "a", zxid=10, version=1, number=0),
             op(1, 2, "write", "b", "/r", "b", zxid=11, version=2, number=1),
             op(2, 4, "read", None, "/r", "a", zxid=10, version=1),  # it may trail
             op(2, 6, "sync and read", None, "/r", "b", zxid=11, version=2),
             op(1, 8, "increment", "c", COUNTER, "1", (COUNTER, 0), zxid=12, version=1, number=2),
             op(2, 8, "increment", "d", COUNTER, "1", (COUNTER, 0), zxid=13, outcome=REFUSED,
                error=BAD_VERSION),
             Op("append", "e", session=3, start=10),
             Op("append", "f", session=4, start=10)],
        holds=[Hold(0, 2, 1), Hold(3, 4, 2)],
        journal=[Entry(0, "a", 10), Entry(1, "b", 11), Entry(2, "c", 12), Entry(3, "e", 14)],
        registers={"/r": State("b", 2), COUNTER: State("1", 1)},
        trees=["same"] * 3)


def change(index, **fields):
    return lambda history: vars(history.ops[index]).update(fields)


def apply(token, number=4):
    return lambda history: history.journal.append(Entry(number, token, 15))


def test_a_sound_history_passes():
    history = sound()
    assert violations(history) == []
    apply("f")(history)
    assert violations(history) == []


@pytest.mark.parametrize("verdict, doctor", [
    ("acknowledged but lost", change(7, outcome=OK, zxid=15, number=4)),
    ("applied twice", apply("e")),
    ("applied but refused", apply("d")),
    ("applied but never sent", apply("z")),
    ("the journal is out of sequence", apply("f", number=5)),
    ("acknowledged in another place", change(0, number=1)),
    ("applied against its condition", change(4, condition=("/r", 1))),
    ("refused for no reason", change(5, condition=(COUNTER, 1))),
    ("refused for no reason", change(5, error=-101)),
    ("wrong answer", change(2, value="never written")),
    ("wrong answer", change(1, version=3)),
    ("not linearizable", change(3, value="a", version=1, zxid=10)),
    ("not linearizable", change(0, start=3.5, end=3.6)),
    ("not linearizable", change(2, value="b", version=2, zxid=11, start=0, end=1)),
    ("out of its session's order", change(2, session=1)),
    ("two holders", lambda history: history.holds.append(Hold(3.5, 5, 3))),
    ("the fence did not rise", lambda history: history.holds.append(Hold(5, 6, 2))),
    ("wrong final state", lambda history: history.registers.update({"/r": State("a", 1)})),
    ("the counter missed", lambda history: history.registers.update({COUNTER: State("1", 2)})),
    ("the trees differ", lambda history: history.trees.append("other")),
])
def test_a_doctored_history_fails(verdict, doctor):
    history = sound()
    doctor(history)
    assert any(found.startswith(verdict) for found in violations(history))


def test_an_idle_run_fails():
    assert shortfalls({"write": 5}, {"write": 5}) == []
    assert len(shortfalls({"write": 4}, {"write": 5, "pause": 1})) == 2
