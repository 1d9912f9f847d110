"""Prints the line coverage of each folder from gcov's data, and fails if it is too low.

Usage: line_coverage.py BUILD_DIR. The lines that never ran are left in BUILD_DIR/missed.txt.
"""
import json
import subprocess
import sys
from pathlib import Path

FLOORS = {"zab": 95, "tree": 95, "log": 95, "net": 0}


def main(build: Path) -> int:
    ran: dict[tuple[str, int], bool] = {}
    notes = [str(note) for folder in FLOORS for note in (build / "obj" / folder).rglob("*.gcno")]
    report = subprocess.check_output(["gcov", "--json-format", "--stdout", *notes], text=True)
    for unit in report.splitlines():
        for file in json.loads(unit)["files"]:
            for line in file["lines"]:
                place = (file["file"].removeprefix("./"), line["line_number"])
                ran[place] = ran.get(place, False) or line["count"] > 0
    missed = (f"{file}:{number}\n" for file, number in sorted(ran) if not ran[file, number])
    (build / "missed.txt").write_text("".join(missed))
    enough = True
    for folder, floor in FLOORS.items():
        lines = [hit for (file, _), hit in ran.items() if file.startswith(f"{folder}/")]
        percent = 100 * sum(lines) / len(lines)
        enough = enough and percent >= floor
        print(f"{folder + '/':6} {percent:.1f}% of {len(lines)} lines")
    return 0 if enough else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
