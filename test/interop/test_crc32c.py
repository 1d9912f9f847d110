"""CRC-32C by each processor's instruction agrees with the table, so data moves between machines."""
import pytest

from harness import ROOT, run

TOOLS = {"native": (["gcc"], []),
         "aarch64-gcc": (["aarch64-linux-gnu-gcc"], ["qemu-aarch64"]),
         "aarch64-clang": (["clang", "--target=aarch64-linux-gnu"], ["qemu-aarch64"])}


@pytest.mark.parametrize("compiler, emulator", TOOLS.values(), ids=TOOLS)
def test_the_instruction_agrees_with_the_table(tmp_path, compiler, emulator):
    built = run(*compiler, "-std=c11", "-O2", "-Wall", "-Wextra", "-Wconversion", "-Wpedantic",
                "-Werror", "-static", f"-I{ROOT}", ROOT / "zab/base/crc32c.c",
                ROOT / "test/interop/crc32c_check.c", "-o", tmp_path / "check")
    assert built.returncode == 0, built.stderr
    checked = run(*emulator, tmp_path / "check")
    assert checked.returncode == 0, checked.stderr
