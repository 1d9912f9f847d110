"""Judges the history that the torture's clients recorded.

Every write also creates a sequential znode that holds its unique token. This journal, as it is at
the end, says which writes took effect and in what order, so no search is needed: the checker
replays it on a model, and requires each answer and each moment in the history to agree with it.
"""
from bisect import bisect_left, bisect_right
from collections import Counter, namedtuple
from dataclasses import dataclass
from itertools import accumulate
from math import inf

OK, REFUSED, UNKNOWN = "ok", "refused", "unknown"
BAD_VERSION, NODE_EXISTS = -103, -110
COUNTER = "/counter"

Entry = namedtuple("Entry", "number token zxid")
State = namedtuple("State", "value version")
Hold = namedtuple("Hold", "start end fence")  # a client trusted that it had the lock
INITIAL = State("0", 0)


@dataclass
class Op:
    kind: str
    token: str = None  # None for a read
    key: str = None  # the register that it reads, or sets to `value`
    value: str = None
    condition: tuple = None  # a register, and the version that it must have
    session: int = 0
    start: float = 0
    end: float = inf
    outcome: str = UNKNOWN
    error: int = 0
    zxid: int = None  # of the reply
    version: int = None  # of `key`, in the reply
    number: int = None  # of the journal's entry, in the reply


@dataclass
class History:
    ops: list  # those of one session in the order sent
    holds: list
    journal: list
    registers: dict  # their final states
    trees: list  # a digest from each member


class Model:
    """The state of every register at every zxid."""

    def __init__(self, keys):
        self.zxids = {key: [0] for key in keys}
        self.states = {key: [INITIAL] for key in keys}

    def at(self, key, zxid):
        return self.states[key][bisect_right(self.zxids[key], zxid) - 1]

    def set(self, key, value, zxid):
        self.states[key].append(State(value, len(self.states[key])))
        self.zxids[key].append(zxid)


def check_journal(history, writes):
    for token, count in Counter(entry.token for entry in history.journal).items():
        if count > 1:
            yield f"applied twice: {token}"
        if token not in writes:
            yield f"applied but never sent: {token}"
        elif writes[token].outcome == REFUSED:
            yield f"applied but refused: {writes[token]}"
    zxid = 0
    for number, entry in enumerate(history.journal):
        if entry.number != number or entry.zxid <= zxid:
            yield f"the journal is out of sequence: {entry}"
        zxid = entry.zxid


def replay(history, writes, model):
    for entry in history.journal:
        op = writes.get(entry.token)
        if op is None or op.key is None:
            continue
        if op.condition and model.at(op.condition[0], inf).version != op.condition[1]:
            yield f"applied against its condition: {op}"
        model.set(op.key, op.value, entry.zxid)
    for key, state in history.registers.items():
        if state != model.at(key, inf):
            yield f"wrong final state: {key} is {state}, not {model.at(key, inf)}"
    counter = history.registers[COUNTER]
    if counter.value != str(counter.version):
        yield f"the counter missed an increment: {counter}"


def check_answer(op, entry, model):
    if op.outcome == REFUSED:
        stale = op.condition and model.at(op.condition[0], op.zxid).version != op.condition[1]
        if (op.error, bool(stale)) != (BAD_VERSION, True) and \
                (op.error, op.kind) != (NODE_EXISTS, "lock"):
            yield f"refused for no reason: {op}"
    elif op.outcome == OK:
        if op.token and entry is None:
            yield f"acknowledged but lost: {op}"
        elif op.token and (op.number, op.zxid) != (entry.number, entry.zxid):
            yield f"acknowledged in another place: {op}, {entry}"
        elif op.key and (op.value, op.version) != model.at(op.key, op.zxid):
            yield f"wrong answer: {op}, not {model.at(op.key, op.zxid)}"


def check_order(ops, entries):
    """An operation's place is its zxid: a write comes at it, and all others just after."""
    placed = [(op, entries[op.token].zxid, True) if op.token in entries else (op, op.zxid, False)
              for op in ops if op.token in entries or op.outcome != UNKNOWN]
    ended = sorted((op.end, zxid) for op, zxid, _ in placed)
    newest = [0, *accumulate((zxid for _, zxid in ended), max)]
    seen = {}
    for op, zxid, wrote in placed:
        if op.kind != "read" and zxid < newest[bisect_left(ended, (op.start,))] + wrote:
            yield f"not linearizable, as it precedes what ended before it began: {op}"
        if zxid < seen.get(op.session, 0) + wrote:
            yield f"out of its session's order: {op}"
        seen[op.session] = zxid


def check_holds(holds):
    holds = sorted(holds)
    for first, second in zip(holds, holds[1:]):
        if second.start < first.end:
            yield f"two holders: {first}, {second}"
        if second.fence <= first.fence:
            yield f"the fence did not rise: {first}, {second}"


def violations(history):
    writes = {op.token: op for op in history.ops if op.token}
    entries = {entry.token: entry for entry in history.journal}
    model = Model(history.registers)
    found = [*check_journal(history, writes), *replay(history, writes, model)]
    for op in history.ops:
        found += check_answer(op, entries.get(op.token), model)
    found += check_order(history.ops, entries)
    found += check_holds(history.holds)
    if len(set(history.trees)) != 1:
        found.append(f"the trees differ: {history.trees}")
    return found


def shortfalls(counts, wanted):
    """A run in which too little happened proves nothing."""
    return [f"too few of {what}: {counts.get(what, 0)}, not {least}"
            for what, least in wanted.items() if counts.get(what, 0) < least]
