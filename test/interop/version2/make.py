"""Makes folder.tar.xz, backup and expected.json: format version 2, as zabd 0.2.0 wrote it.

They hold what those of version1/ do, and stand for the data that users have. So no later release
may make them again, and this refuses to.

Run it in test/interop as: python3 -m version2.make
"""
import tempfile
from pathlib import Path

from harness import BUILD, Lab, run
from version1.make import make

HERE = Path(__file__).parent

if __name__ == "__main__":
    assert run(BUILD / "zabctl", "--version").stdout == "zabctl 0.2.0\n", "only 0.2.0 makes these"
    for name in ("folder.tar.xz", "backup", "expected.json"):
        (HERE / name).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        try:
            make(lab, HERE)
        finally:
            lab.close()
