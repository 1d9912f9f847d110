"""What the built libraries need and offer."""
import re

from harness import BUILD, ROOT, run


def symbols(*options):
    listing = run("nm", "--defined-only", "--extern-only", *options).stdout
    return set(re.findall(r"^[\da-f]+ \w (\S+)$", listing, re.M))


def test_the_shared_library_needs_only_libc():
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "-d", BUILD / "libzab.so").stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_the_shared_library_exports_exactly_the_public_functions():
    headers = "".join(path.read_text() for path in (ROOT / "include/zab").glob("*.h"))
    public = set(re.findall(r"^ZAB_API [^(]*?(\w+)\(", headers, re.M))
    assert "zab_open" in public
    assert symbols("--dynamic", BUILD / "libzab.so") == public


def test_the_static_library_defines_only_its_own_names():
    names = symbols(BUILD / "libzab.a")
    assert "zab_open" in names
    assert {name for name in names if not name.startswith("zab_")} == set()
