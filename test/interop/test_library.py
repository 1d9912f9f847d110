"""What the built libraries and their headers need and offer."""
import re

import pytest

from harness import BUILD, ROOT, run

HEADERS = sorted((ROOT / "include/zab").glob("*.h"))
STRICT = ["-pedantic-errors", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wundef", "-Werror",
          f"-I{ROOT}/include"]


def symbols(*options):
    listing = run("nm", "--defined-only", "--extern-only", *options).stdout
    return set(re.findall(r"^[\da-f]+ \w (\S+)$", listing, re.M))


def dynamic(tag):
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "-d", BUILD / "libzab.so").stdout)


def public_functions():
    headers = "".join(path.read_text() for path in HEADERS)
    public = set(re.findall(r"^ZAB_API [^(]*?(\w+)\(", headers, re.M))
    assert "zab_open" in public
    return public


def test_the_shared_library_needs_only_libc():
    assert [name for name in dynamic("NEEDED") if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_the_shared_library_exports_exactly_the_public_functions():
    assert symbols("--dynamic", BUILD / "libzab.so") == public_functions()


def test_the_exports_are_those_on_the_list():
    soname, *listed = (ROOT / ".packaging/symbols.txt").read_text().split()
    exported = symbols("--dynamic", BUILD / "libzab.so")
    assert dynamic("SONAME") == [soname], "the soname has changed: run `make symbols`"
    assert set(listed) <= exported, "a removal breaks the ABI: see docs/install.md"
    assert exported <= set(listed), "there are new functions: run `make symbols`"


def test_the_static_library_defines_only_its_own_names():
    names = symbols(BUILD / "libzab.a")
    assert "zab_open" in names
    assert {name for name in names if not name.startswith("zab_")} == set()


@pytest.mark.parametrize("compiler", ["gcc -xc -std=c99", "clang -xc -std=c99",
                                      "g++ -xc++ -std=c++17", "clang++ -xc++ -std=c++17"])
def test_each_header_compiles_alone(compiler, tmp_path):
    for header in HEADERS:
        (tmp_path / f"{header.stem}.c").write_text(f"#include <zab/{header.name}>\n" * 2)
    built = run(*compiler.split(), *STRICT, "-fsyntax-only", *tmp_path.glob("*.c"))
    assert built.returncode == 0, built.stderr


def test_every_function_links_from_cxx(tmp_path):
    (tmp_path / "all.cc").write_text("\n".join([
        *(f"#include <zab/{header.name}>" for header in HEADERS),
        *(f"auto use_{name} = &{name};" for name in public_functions()), "int main() {}\n"]))
    built = run("g++", "-std=c++17", *STRICT, "all.cc", BUILD / "libzab.so", cwd=tmp_path)
    assert built.returncode == 0, built.stderr
