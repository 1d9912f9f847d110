"""A reader that knows only docs/formats.md, on what zabd writes and sends."""
import hashlib
import hmac
import io
import itertools
import socket
import struct
from functools import reduce

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from harness import HOST, PATIENCE, Ensemble, free_port, wait_until

BLOCK = 4096
DESCRIPTION = "8 8 4 4 4"
TABLE = [reduce(lambda c, _: c >> 1 ^ 0x82f63b78 * (c & 1), range(8), n) for n in range(256)]
OPEN_ACL = b"\0\0\0\x1f\1\0\0\0\6anyone"


def crc(start, data):
    return reduce(lambda c, byte: TABLE[(c ^ byte) & 255] ^ c >> 8, data,
                  start ^ 0xffffffff) ^ 0xffffffff


def sized(data):
    return struct.pack(">I", len(data)) + data


class Reader(io.BytesIO):
    def take(self, layout):
        """The fields of a layout such as "1 8 B"."""
        return [self.field(word) for word in layout.split()]

    def field(self, word):
        size = self.field("4") if word == "B" else int(word)
        if size == 0xffffffff:
            return None
        data = self.read(size)
        assert len(data) == size
        return data if word == "B" else int.from_bytes(data, "big")

    def more(self):
        return self.tell() < len(self.getbuffer())


def header(data, magic, size, layout):
    assert data[:12] == magic + struct.pack(">II", 2, size)
    assert data[size - 4:size] == struct.pack(">I", crc(0, data[:size - 4]))
    return Reader(data[12:]).take(layout)


def read_segment(path, described):
    """Its `previous`, commit point and records, and its description of the one before."""
    data = path.read_bytes()
    _, _, *descriptions = header(data, b"ZABL", BLOCK, f"4 8 {DESCRIPTION} {DESCRIPTION}")
    previous, commit, salt, _, _ = descriptions[:5]
    assert descriptions[:5] == described
    payloads = b""
    for index in range(1, len(data) // BLOCK):
        block = data[index * BLOCK:][:BLOCK]
        checksum, durable, noted, _, size, _ = Reader(block).take("4 4 8 8 2 2")
        if checksum != crc(salt ^ index, block[4:]):
            break
        assert 1 <= durable <= index
        commit = max(commit, noted)
        payloads += block[28:28 + size]
    joined, records = Reader(payloads), []
    while joined.more():
        records.append(joined.take("8 B"))
    return previous, commit, records, descriptions[5:]


def read_folder(folder):
    """The state, the first segment's number, the commit point and the records."""
    member, _, first, last, state, *described, end_lost = header(
        (folder / "zab-state.a").read_bytes(), b"ZABS", 384, f"4 8 8 8 B {DESCRIPTION} 1")
    limit, commits, log = 1 << 64, [], []
    for number in range(last, first - 1, -1):
        path = folder / f"zab-log.{number:016x}"
        previous, commit, records, described = read_segment(path, described)
        log[:0] = [record for record in records if record[0] <= limit]
        limit = min(limit, previous)
        commits.append(commit)
    ends = (folder / "zab-end").read_bytes()
    *end, allocated, _, clean = max(
        (header(ends[at:], b"ZABE", 64, "4 8 8 8 4 4 1") for at in range(0, len(ends), BLOCK)),
        key=lambda slot: (slot[1], *slot[5:]))
    assert (end, clean, end_lost) == ([member, last, log[-1][0], commits[0]], 1, 0)
    assert allocated * BLOCK == (folder / f"zab-log.{last:016x}").stat().st_size
    return Reader(state).take("1 1 4 8 8"), first, commits[0], log


def read_config(reader):
    assert reader.take("1 1 1") == [2, 2, 2]
    ensemble, _, _, _, _, stage, count = reader.take("8 8 8 8 4 1 1")
    assert stage == 0
    return ensemble, [reader.take("4 4 1 1 B B") for _ in range(count)]


def read_op(reader):
    kind, flags, path = reader.take("1 2 B")
    present = [kind in (1, 3) or flags & 0x1000, kind in (1, 4),
               *(flags & flag for flag in (0x4, 0x8, 0x400, 0x800, 0x80))]
    return [kind, flags, path, *(reader.field(word) for word, there in zip("BB48888", present)
                                 if there)]


def read_request(entry):
    reader = Reader(entry)
    version, kind = reader.take("1 1")
    fields = reader.take({1: "8 8 8 4 16 B 8", 2: "8 8 1", 3: "8 8 B 1", 4: "8 8 B"}[kind])
    if kind == 3:
        count = reader.take("1 4")[1] if entry[reader.tell()] == 6 else 1
        fields.append([read_op(reader) for _ in range(count)])
    assert version == 2 and not reader.more()
    return kind, fields


def test_the_state_and_the_log(lab, connect):
    server = lab.standalone("treeSizeLimitInKb=5000")
    client = connect(server, timeout=20)
    session, password = client.client_id
    _, stat = client.create("/a", b"x" * 9000, include_data=True)
    assert server.stop() == 0
    Ensemble([server]).start()
    wait_until(lambda: "sid=" in server.word("cons") and client.connected, "the client is back")
    multi = client.transaction()
    multi.check("/a", 0)
    multi.create("/b", b"", ephemeral=True, sequence=True)
    multi.set_data("/a", b"y", 0)
    multi.commit()
    client.stop()
    assert server.stop() == 0

    (version, lost, promised, ensemble, seed), _, commit, log = read_folder(server.data)
    assert (version, lost, promised, seed) == (2, 0, 2, 0) and commit >= stat.czxid
    requests, times, marks = {}, {}, set()
    for zxid, record in log:
        reader = Reader(record)
        if zxid & 0xffffffff == 0:
            assert read_config(reader) == (ensemble, [[1, 0, 2, 1, b"", b""]])
            marks.add(reader.field("8"))
        else:
            *head, _, _, _, count, time, limit = reader.take("1 1 4 8 8 4 4 8 8")
            assert head == [2, 1, 1] and limit == 5000 << 10 and reader.take("1 1") == [1, 0x80]
            for index in range(count):
                times[zxid - count + 1 + index] = time
                requests[zxid - count + 1 + index] = read_request(reader.field("B"))
        assert not reader.more()
    assert len(marks - {0}) == 2
    assert [kind for kind, _ in requests.values()] == [1, 3, 1, 3, 2]
    assert requests[session][1][3:6] == [20000, int.from_bytes(password, "big"), b"\x7f\0\0\1"]
    assert times[stat.czxid] == stat.ctime
    assert requests[stat.czxid][1] == [session, session, sized(b"\x7f\0\0\1"), 0,
                                       [[1, 0, b"/a", b"x" * 9000, OPEN_ACL]]]
    _, _, moved, written, closed = requests
    assert requests[written][1][-1] == [[5, 4, b"/a", 0], [1, 3, b"/b", b"", OPEN_ACL],
                                        [3, 4, b"/a", b"y", 0]]
    assert requests[closed][1] == [session, moved, 0]


def read_pieces(path):
    data = path.read_bytes()
    zxid, salt, size = header(data, b"ZABP", 64, "8 4 8")
    assert path.name.endswith(f".{zxid:016x}") and size == len(data)
    reader = Reader(data)
    reader.seek(64)
    while reader.more():
        offset = reader.tell()
        checksum, piece = reader.take("4 B")
        assert checksum == crc(salt, struct.pack(">Q", offset) + sized(piece))
        yield piece


def test_a_snapshot(lab, connect):
    server = lab.standalone("snapSizeLimitInKb=200")
    client = connect(server)
    client.create("/a", b"one")
    client.create("/a/gone")
    client.delete("/a/gone")
    client.create("/a/mine", None, ephemeral=True)
    client.create("/large", bytes(200 << 10))
    path = wait_until(lambda: max(server.data.glob("zab-snapshot.*.*"), default=None), "it saves")
    own, *pieces = read_pieces(path)

    reader = Reader(own)
    read_config(reader)
    count, member, _, batches = reader.take("1 4 8 8")
    assert (count, member, batches) == (1, 1, 6)
    end, mark = reader.take("8 8")
    assert end == client.exists("/large").czxid and mark != 0 and not reader.more()
    reader = Reader(b"".join(pieces))
    version, mark, has_machine, zxid, sessions, count = reader.take("1 8 1 8 8 8")
    assert (mark.to_bytes(8, "big"), has_machine) == (b"ZAB-TREE", 0)
    assert (version, zxid, sessions) == (2, client.exists("/large").czxid, 1)
    session, *_, cache_leases = reader.take("8 8 8 8 4 16 B 1 4")
    assert (session, cache_leases) == (client.client_id[0], 0)
    parent, acl, znodes = b"", None, {}
    for _ in range(count):
        named, name, value, given, kind = reader.take("B B B B 1")
        parent, acl = named or parent, given or acl
        owner = reader.take("8 8")[0] if kind != 0 else 0
        znodes[(parent.rstrip(b"/") + b"/" + name).decode()] = [
            value, acl, kind, owner, *reader.take("8 8 8 8 8 4 4 8")]
    assert not reader.more()
    assert set(znodes) == {"/", "/zookeeper", "/zookeeper/quota", "/zookeeper/config", "/a",
                           "/a/mine", "/large"}
    for name, kind in ("/a", 0), ("/a/mine", 1):
        value, stat = client.get(name)
        assert znodes[name] == [value, OPEN_ACL, kind, stat.ephemeralOwner, stat.czxid, stat.mzxid,
                                stat.pzxid, stat.ctime, stat.mtime, stat.version, stat.aversion,
                                (stat.cversion + stat.numChildren) // 2]


def split_mix(seed):
    value = seed + 0x9e3779b97f4a7c15
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9 % 2 ** 64
    value = (value ^ value >> 27) * 0x94d049bb133111eb % 2 ** 64
    return value ^ value >> 31


def checked(data):
    return data + struct.pack(">I", crc(0, data))


def call_as_member_2(secret, port):
    """Returns the first two messages, or None if the verdict is to call again."""
    def address(number):
        return socket.inet_pton(socket.AF_INET6, f"::ffff:{HOST}") + struct.pack(">H", number)

    def derive(label):
        key = hmac.digest(b"libzab peers", secret, "sha256")
        return hmac.digest(key, label + hashlib.sha256(transcript).digest() + b"\1", "sha256")

    def proof(label, verdict):
        transcript.extend(bytes([verdict]) + bytes(18))
        transcript.extend(derive(label) + bytes(96))
        return checked(bytes(transcript[-147:]))

    def read_frames():
        cipher = ChaCha20Poly1305(derive(b"answerer key"))
        for number in itertools.count():
            head = stream.read(4)
            size, complement = struct.unpack(">HH", head)
            assert size ^ complement == 0xffff
            yield from cipher.decrypt(number.to_bytes(12, "big"), stream.read(size + 16), head)

    def read_message(text):
        head = bytes(itertools.islice(text, 8))
        assert head == checked(head[:4])
        message = Reader(bytes(itertools.islice(text, int.from_bytes(head[:4], "big"))))
        assert message.field("4") == crc(0, message.getvalue()[4:])
        return message

    with socket.create_connection((HOST, port), PATIENCE) as link, link.makefile("rb") as stream:
        # As a later release would, it offers versions 2 to 3.
        hello = checked(b"ZABP" + struct.pack(">IIIIQ", 2, 2, 1, 3, 77) + address(1) + bytes(17))
        link.sendall(hello)
        answer = stream.read(67)
        assert answer[:20] == b"ZABP" + struct.pack(">IIII", 2, 1, 2, 2)
        assert answer[28:47] == address(port) + b"\0" and answer == checked(answer[:-4])
        transcript = bytearray(hello + answer + struct.pack(">I", 2))
        link.sendall(proof(b"caller proof", 0))
        reply = stream.read(151)
        assert reply[0] in (0, 1) and reply == proof(b"answerer proof", reply[0])
        text = read_frames()
        return (read_message(text), read_message(text)) if reply[0] == 0 else None


def test_the_handshake_and_the_first_advert(lab):
    """The test is member 2 of its own ensemble."""
    secret, port = b"0123456789abcdef", free_port()
    (lab.folder / "secret").write_bytes(secret)
    server = lab.server(f"server.1={HOST}:{port}", f"server.2={HOST}:{free_port()}", "readLease=70",
                        "leaderPriority=9",
                        f"peerSecretFile={lab.folder / 'secret'}", "treeSizeLimitInKb=5000").start()
    server.wait_for("listens on")
    probe, advert = wait_until(lambda: call_as_member_2(secret, port), "the test is let in")
    assert probe.take("1 1 4") == [19, 0, 0] and not probe.more()
    digest = sum(split_mix(4 * member + 2) for member in (1, 2)) % 2 ** 32
    assert advert.take("1 1 4 8") == [1, 1, 0, 0]
    assert advert.take("1 1 1 4 4 4 4 4 8 8") == [0, 2, 96, 0, 0, digest, 70, 0, 0, 0]
    timeout_ms, _, quorum_ms = advert.take("4 4 4")
    assert (timeout_ms, quorum_ms) == (1000, 0xffffffff)
    assert advert.take("4 1") == [9, 1]
    assert advert.take("1 1 1") == [2, 2, 0]
    assert advert.take("8 8 8 8 8") == [0, 0, 0, 0, 5000 << 10] and not advert.more()
