"""The test kit's wording."""
import re

from harness import ROOT


def test_each_duty_is_quoted_from_its_header():
    source = (ROOT / "test/kit/duties.h").read_text().replace("\\\n", "")
    parts = re.split(r"/\* <(zab/\w+\.h)> \*/", source)[1:]
    assert parts[::2] == ["zab/transport.h", "zab/storage.h", "zab/wrapper.h"]
    for header, definitions in zip(parts[::2], parts[1::2]):
        prose = re.sub(r"\s*\n\s*\* +", " ", (ROOT / "include" / header).read_text())
        duties = re.findall(r'#define \w+ +\("(.*)"\)', definitions)
        assert len(duties) == definitions.count("#define") > 0
        for duty in duties:
            assert re.sub(r'" +"', "", duty).replace('\\"', '"') in prose
