"""Harm to the files of a server that the test owns."""
import struct

from test_formats import BLOCK, crc


def segments(server):
    return sorted(server.data.glob("zab-log.*"))


def snapshots(server):
    return sorted(server.data.glob("zab-snapshot.*.*"))


def overwrite(file, offset, data):
    with open(file, "r+b") as opened:
        opened.seek(offset)
        opened.write(data)


def flip(file, offset):
    overwrite(file, offset, bytes([file.read_bytes()[offset] ^ 1]))


def locate(server, text):
    """The newest segment that has the text, and the offset there."""
    file = max(file for file in segments(server) if text in file.read_bytes())
    return file, file.read_bytes().index(text)


def rot(server, text):
    """Flips a bit of the logged text, and returns how the block will be named."""
    file, offset = locate(server, text)
    flip(file, offset)
    return f"{file.name} is damaged at offset {offset // BLOCK * BLOCK}"


def zero_the_end(server, size):
    """Of what is written in the newest segment."""
    file = segments(server)[-1]
    end = -(-len(file.read_bytes().rstrip(b"\0")) // BLOCK) * BLOCK
    assert end > size
    overwrite(file, end - size, bytes(size))


def mislog(file, offset, data):
    """Changes a segment under a good checksum, as a bug or a bad bit in memory would have."""
    overwrite(file, offset, data)
    whole, index = file.read_bytes(), offset // BLOCK
    [salt] = struct.unpack_from(">I", whole, 40)
    checksum = crc(salt ^ index, whole[index * BLOCK + 4:(index + 1) * BLOCK])
    overwrite(file, index * BLOCK, struct.pack(">I", checksum))


def spoil_request(server, path):
    """Gives the create of `path`, from a loopback client with no credential, an unknown kind."""
    file, offset = locate(server, struct.pack(">I", len(path)) + path)
    kind = offset - 33
    assert file.read_bytes()[kind - 1:kind + 1] == b"\2\3"
    mislog(file, kind, b"\x63")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}
