"""The amalgamation, and builds for other processors, which run under qemu."""
import os
import re
import shutil

import pytest

import raw
from harness import BUILD, ROOT, wait_until
from test_guest import must, play
from test_install import make
from test_library import public_functions, symbols

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wmissing-prototypes"]
ARM = "arm-linux-gnueabihf"
# They are built for libzab.a, and are linked here with zab.c in its place.
UNIT_TESTS = ["tree/session/contract", "tree/recipes/threaded_view", "tree/recipes/threaded_claim"]
# qemu-user 7 ignores MADV_WIPEONFORK, so a fork cannot be noticed there.
EMULATED_SCENES = ["fault", "restart", "waker", "no_fallocate"]


def qemu(triple):
    return [f"qemu-{triple.split('-')[0]}", "-L", f"/usr/{triple}"]


def play_all(command, folder):
    for scene in EMULATED_SCENES:
        play(scene, folder / scene, command)


@pytest.fixture(scope="module")
def vendored(tmp_path_factory):
    """A folder named zab with the two files, far from the sources."""
    folder = tmp_path_factory.mktemp("vendored")
    make(ROOT, "amalgamation", f"BUILD={folder}")
    assert sorted(os.listdir(folder / "amalgamation")) == ["zab.c", "zab.h"]
    return (folder / "amalgamation").rename(folder / "zab")


@pytest.fixture(scope="module")
def native(vendored):
    must("gcc", "-pthread", "-fPIC", *STRICT, "-c", "zab.c", "-o", "../zab.o", cwd=vendored)
    return vendored.parent / "zab.o"


@pytest.mark.parametrize("compiler", ["clang", f"clang --target={ARM}", "musl-gcc -std=c11"])
def test_other_compilers_have_no_warning(vendored, compiler):
    must(*compiler.split(), "-pthread", *STRICT, "-fsyntax-only", "zab.c", cwd=vendored)


def test_it_exports_exactly_the_public_functions(native, tmp_path):
    must("gcc", "-shared", "-pthread", "-Wl,-z,defs", native, "-o", tmp_path / "zab.so")
    assert symbols("--dynamic", tmp_path / "zab.so") == public_functions()
    assert {name for name in symbols(native) if not name.startswith("zab_")} == set()


def test_the_header_serves_c_and_cxx(vendored, native, tmp_path):
    for compiler in ("gcc -xc", "g++ -xc++ -std=c++20"):
        must(*compiler.split(), "-Wall", f"-I{vendored.parent}", ROOT / "examples/election.c",
             "-xnone", native, "-pthread", "-o", tmp_path / "election")


@pytest.mark.parametrize("name", UNIT_TESTS)
def test_it_passes_a_unit_test(native, name, tmp_path):
    check = must("pkg-config", "--libs", "check").split()
    must("gcc", "-pthread", BUILD / f"obj/test/unit/{name}_test.o", BUILD / "test/support.a",
         native, *check, "-o", tmp_path / "test")
    assert "Failures: 0, Errors: 0" in must(tmp_path / "test", cwd=tmp_path)


def test_names_are_kept_apart_whatever_they_stand_for(tmp_path):
    """Two sources with the same names, which are also members, attributes and libc's names."""
    shutil.copytree(ROOT / "include", tmp_path / "include")
    for n in (1, 2):
        (tmp_path / f"h{n}.h").write_text(f"""
            typedef struct shared {{ int unused, read; }} shared;
            enum {{ SAME = {n} }};
            static inline int helper(void) {{ return SAME; }}
            """)
        (tmp_path / f"s{n}.c").write_text(f"""#include "h{n}.h"
#define SIZE {n}
#define AT(field) offsetof(shared, field)
#include <stddef.h>
            typedef int number __attribute__((aligned(4)));
            enum {{ COUNT = SIZE, NEXT }};
            static const int unused = {n}, table[COUNT] = {{{n}}};
            static int read(int spare __attribute__((unused))) {{ return unused + table[0]; }}
            static int (*call)(int) = read;
            struct own {{ number number[NEXT]; int (*read)(int); }};
            int s{n}(void) {{
                struct own own = {{.number = {{helper()}}, .read = call}};
                return own.read(0) + own.number[0] + (int)AT(read) + (shared){{0}}.unused;
            }}
            """)
    (tmp_path / "main.c").write_text("#include <unistd.h>\nint s1(void), s2(void);\n"
                                     "int main(void) { return s1() != 7 || s2() != 10; }\n")
    must("python3", ROOT / ".packaging/amalgamate.py", ".", "s1.c", "s2.c", "main.c", cwd=tmp_path)
    must("gcc", "-Wall", "-Wextra", "-Wshadow", "zab.c", cwd=tmp_path)
    must(tmp_path / "a.out")


def test_the_amalgamation_runs_on_aarch64(vendored, tmp_path):
    triple = "aarch64-linux-gnu"
    must(f"{triple}-gcc", "-pthread", *STRICT, "-c", vendored / "zab.c", cwd=tmp_path)
    must(f"{triple}-gcc", "-pthread", "-D_GNU_SOURCE", f"-I{ROOT}/include", f"-I{ROOT}", "zab.o",
         *(ROOT / "test/interop/guest").glob("*.c"), "-o", "guest", cwd=tmp_path)
    play_all([*qemu(triple), tmp_path / "guest"], tmp_path)


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    """All that `make` builds, for 32 bits."""
    folder = tmp_path_factory.mktemp("arm")
    make(ROOT, "all", folder / "test/guest", f"BUILD={folder}", f"CC={ARM}-gcc", "CFLAGS=-O0")
    return folder


def test_32_bits_have_64_bit_offsets(arm):
    called = set(re.findall(r" U (\w+)", must("nm", "--dynamic", arm / "libzab.so")))
    narrow = {"pread", "pwrite", "lseek", "openat", "ftruncate", "fstatvfs", "posix_fallocate"}
    assert not called & narrow and {f"{name}64" for name in narrow} <= called


def test_32_bits_pass_the_scenes_and_the_checks_of_backends(arm, tmp_path):
    play_all([*qemu(ARM), arm / "test/guest"], tmp_path)
    assert must(*qemu(ARM), arm / "examples/backends").endswith("member 3 reads hello\n")


def test_a_member_with_32_bits_agrees_with_others_and_its_folder_moves(arm, lab, dial):
    ensemble = lab.ensemble("snapSizeLimitInKb=1")
    narrow, wide, _ = ensemble.servers
    native_command = narrow.command
    narrow.command = [*qemu(ARM), str(arm / "zabd"), str(narrow.config)]
    ensemble.start()
    link = dial(narrow)
    for size in range(0, 4000, 97):
        link.ok(*raw.create(f"/{size}", "x" * size))

    def digests():
        return {re.search(r"digest\t(\w+)", server.word("mntr"))[1] for server in (narrow, wide)}
    wait_until(lambda: len(digests()) == 1 and digests() != {"0"}, "their digests are the same")
    wait_until(lambda: list(narrow.data.glob("zab-snapshot.*")), "there is a snapshot")
    assert narrow.stop() == 0
    narrow.command = native_command
    narrow.start()
    ensemble.leader()
    assert dial(narrow).get(raw.GET_DATA, "/970", False)[0] == b"x" * 970
    assert not re.search("halted|digest|damage", narrow.output())
