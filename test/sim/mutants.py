"""Plants one bug at a time in a copy of a source file, and requires the simulator to catch it.

Usage: mutants.py BUILD_DIR SEEDS COMPILER_COMMAND...
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

TABLE = Path(__file__).with_name("mutants.toml")


def build(mutant: dict[str, str], build_dir: Path, compiler: list[str]) -> Path:
    """Links the changed file ahead of the library, so that it takes the original's place."""
    source = Path(mutant["file"]).read_text()
    if source.count(mutant["find"]) != 1:
        sys.exit(f"{mutant['name']}: its text is not in {mutant['file']} exactly once")
    folder = build_dir / "mutant"
    folder.mkdir(exist_ok=True)
    (folder / "mutant.c").write_text(source.replace(mutant["find"], mutant["put"]))
    main = f"{mutant['scripted']}_test.o" if "scripted" in mutant else "main.o"
    parts = ["mutant/mutant.c", f"obj/test/sim/{main}", "test/support.a", "libzab.a"]
    program = folder / "sim"
    check = subprocess.check_output(["pkg-config", "--libs", "check"], text=True).split()
    subprocess.run([*compiler, "-w", *(build_dir / p for p in parts), *check, "-o", program],
                   check=True)
    return program


def hunt(program: Path, original: Path, seeds: int) -> str | None:
    """Returns the first failure. A crash is no catch: a check must name the bug."""
    first = 1
    while first <= seeds:
        command = [str(program), "--first", str(first), "--count", str(seeds + 1 - first)]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        failures = [line for line in run.stdout.splitlines() if " failed: " in line]
        for line in (line for line in failures if "crashed" not in line):
            replay = [str(original), "--seed", line.split()[1]]
            if subprocess.run(replay, stdout=subprocess.DEVNULL, check=False).returncode != 0:
                sys.exit(f"with no mutant too, {line}")
            return line
        first = 1 + max((int(line.split()[1]) for line in failures), default=seeds)
    return None


def run_scripts(program: Path) -> str | None:
    """For a bug that random seeds reach too rarely. Check marks a failure F, and a crash E."""
    run = subprocess.run([program], capture_output=True, text=True, check=False)
    return next((line for line in run.stdout.splitlines() if ":F:" in line), None)


def main() -> int:
    build_dir, seeds, *compiler = sys.argv[1:]
    wanted = os.environ.get("MUTANT", "")
    mutants = [m for m in tomllib.loads(TABLE.read_text())["mutant"] if wanted in m["name"]]
    original = Path(build_dir) / "test/sim/sim"
    caught = 0
    for mutant in mutants:
        program = build(mutant, Path(build_dir), compiler)
        scripted = mutant.get("scripted")
        failure = run_scripts(program) if scripted else hunt(program, original, int(seeds))
        caught += failure is not None
        print(f"{mutant['name']}\n    {' '.join((failure or 'NOT CAUGHT').split())}", flush=True)
    print(f"{caught} of {len(mutants)} mutants caught")
    return 0 if mutants and caught == len(mutants) else 1


if __name__ == "__main__":
    sys.exit(main())
