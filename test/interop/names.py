"""A resolver for the tests, which never asks a real one."""
from pathlib import Path

from harness import HOST, run


class Names:
    """Controls what every name means to the processes that are started under `wrapper`."""

    def __init__(self, folder):
        library = folder / "names.so"
        source = Path(__file__).with_name("preloaded_names.c")
        built = run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library, "-ldl")
        assert built.returncode == 0, built.stderr
        self.file = folder / "names"
        self.wrapper = ["env", f"LD_PRELOAD={library}", f"ZAB_TEST_NAMES={self.file}"]
        self.answer(HOST)

    def answer(self, rule):
        draft = self.file.with_suffix(".new")
        draft.write_text(rule)
        draft.replace(self.file)
