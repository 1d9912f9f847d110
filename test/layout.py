"""Checks that includes and calls go only where the layout in docs/design.md allows.

Usage: layout.py OBJECTS_FOLDER

No files may call each other in a circle.
Calls are read from the objects' symbols, so a public function or a misplaced prototype hides none.
"""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

TOP_LEVEL = {"include", "zab", "tree", "log", "net", "examples", "test", "docs", "build",
             "Makefile", "README.md", "CHANGELOG.md"}

# What each folder may use besides itself, and with it whatever those may use.
USES: dict[str, list[str]] = {
    "include/": [],
    "zab/base/": [],
    "zab/core/": ["zab/base/"],
    "zab/driver/": ["zab/core/"],
    "log/": ["zab/base/"],
    "tree/session/": ["zab/base/"],
    "tree/store/": ["zab/base/", "tree/session/path.", "tree/session/op."],
    "tree/replica/": ["tree/store/", "tree/session/"],
    "tree/recipes/": ["tree/session/"],
    "tree/offline/": ["tree/store/", "log/peek.", "zab/core/", "zab/driver/archive.",
                      "zab/driver/format.", "zab/driver/member_list.", "zab/driver/rules."],
    "net/io/": ["zab/base/"],
    "net/peer/": ["net/io/"],
    "net/zookeeper/wire/": ["net/io/", "tree/session/"],
    "net/zookeeper/server/": ["net/zookeeper/wire/"],
    "net/zookeeper/client/": ["net/zookeeper/wire/"],
    "net/node/": ["net/peer/", "net/zookeeper/server/", "net/zookeeper/client/"],
    "test/": [""],
    "examples/": [],
}

# The folders whose public functions each may call as well.
CALLS_API_OF: dict[str, list[str]] = {
    "tree/replica/": ["zab/driver/"],
    "net/zookeeper/server/": ["zab/driver/", "tree/replica/"],
    "net/node/": ["zab/driver/", "tree/replica/", "log/"],
    "examples/": [""],
}


def folder_of(path: str) -> str:
    return next((folder for folder in USES if path.startswith(folder)), "")


def may_use(folder: str, path: str) -> bool:
    return path.startswith(folder) or any(may_use(used, path) for used in USES.get(folder, []))


def check_places(sources: list[str]) -> Iterator[str]:
    for entry in Path().iterdir():
        if entry.name not in TOP_LEVEL and not entry.name.startswith("."):
            yield f"{entry} does not belong at the top level"
    yield from (f"{path} is in no folder of the layout" for path in sources if not folder_of(path))


def check_includes(sources: list[str]) -> Iterator[str]:
    for path in sources:
        for name in re.findall(r'^\s*#\s*include\s*[<"]([^>"]*)', Path(path).read_text(), re.M):
            is_ours = Path(name).exists()
            if ".." in name or (is_ours and not may_use(folder_of(path), name)):
                yield f"{path} may not include {name}"


def read_calls(objects: Path, sources: list[str]) -> dict[str, dict[str, str]]:
    """For each file, the symbols that it takes from other files, and the files that define them."""
    by_object = {str(objects / Path(path).with_suffix(".o")): path for path in sources}
    listing = subprocess.check_output(["nm", "-A", "-g", "-P", *by_object], text=True)
    symbols = [(by_object[name[:-1]], symbol, kind)
               for name, symbol, kind, *_ in map(str.split, listing.splitlines())]
    homes = {symbol: path for path, symbol, kind in symbols
             if kind != "U" and symbol.startswith("zab_")}
    calls: dict[str, dict[str, str]] = {path: {} for path in sources}
    for path, symbol, kind in symbols:
        if kind == "U" and symbol in homes:
            calls[path][symbol] = homes[symbol]
    return calls


def check_calls(calls: dict[str, dict[str, str]]) -> Iterator[str]:
    public = set(Path(".packaging/symbols.txt").read_text().split())
    for path, taken in calls.items():
        folder = folder_of(path)
        for symbol, home in taken.items():
            is_api = symbol in public and home.startswith(tuple(CALLS_API_OF.get(folder, [])))
            if not is_api and not may_use(folder, home):
                yield f"{path} may not call {symbol}, of {home}"


def check_circles(calls: dict[str, dict[str, str]]) -> Iterator[str]:
    callees = {path: set(taken.values()) for path, taken in calls.items()}
    try:
        graphlib.TopologicalSorter(callees).prepare()
    except graphlib.CycleError as error:
        yield f"these call each other in a circle: {' -> '.join(reversed(error.args[1]))}"


def main() -> int:
    sources = sorted(str(path) for top in TOP_LEVEL - {"build"}
                     for path in Path(top).rglob("*.[ch]"))
    product = [path for path in sources if path.endswith(".c")
               and (path.startswith("test/kit/") or not path.startswith("test/"))]
    calls = read_calls(Path(sys.argv[1]), product)
    faults = [*check_places(sources), *check_includes(sources), *check_calls(calls),
              *check_circles(calls)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
