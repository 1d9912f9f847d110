"""Joins the library into zab.h and zab.c.

Usage: amalgamate.py OUTPUT_FOLDER SOURCE...

In one file, all sources share one scope. So each name that a source keeps to itself gets the
file's name in front: `wake` of open.c becomes `open__wake`. A private header's name gets that only
if another header has it too. External names, members, comments and lines stay as they are.

This reads C as tokens, and finds a declared name by what stands around it. Should it miss one,
the compiler reports the clash.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

TOKEN = re.compile(r"""
    (?P<skipped> /\*.*?\*/ | //[^\n]* | \\\n | ^[ \t]*\#[ \t]*(?:include|pragma)[^\n]*
                | ^\#ifdef[ ]__cplusplus\n.*?^\#endif )
  | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | \w+ | -> | \n | \S
""", re.S | re.M | re.X)
INCLUDE = re.compile(r'^#include [<"](.*)[>"].*\n', re.M)
GUARD = re.compile(r"^#ifndef (\w+_H)\n#define \1\n(.*)#endif\n\Z", re.S | re.M)
TAGS = {"struct", "union", "enum"}
# Their parentheses declare nothing.
OPERATORS = {"_Alignas", "_Atomic", "_Static_assert", "__asm__"}

PREAMBLE = """\
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#if !defined(__LP64__) && !defined(_FILE_OFFSET_BITS)
#define _FILE_OFFSET_BITS 64
#define _TIME_BITS 64
#endif

#include "zab.h"

"""
BEFORE_BODY = """
/* Only the API is exported. A header's inline function need not be used on every processor. */
#pragma GCC visibility push(hidden)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
"""
AFTER_BODY = """
#pragma GCC diagnostic pop
#pragma GCC visibility pop
"""


class Token:
    def __init__(self, match: re.Match):
        self.text = match[0]
        self.start = match.start()
        self.is_name = self.text.isidentifier()
        self.is_member = False  # or an attribute: a name outside the file's scope


def closing(tokens: list[Token], at: int) -> int:
    """The place of the bracket that matches the one at `at`."""
    depth = 0
    for place in range(at, len(tokens)):
        depth += (tokens[place].text in "([{") - (tokens[place].text in ")]}")
        if depth == 0:
            return place
    raise ValueError("a bracket is not closed")


def with_macros(word: str, macros: dict[str, list[Token]]) -> set[str]:
    """The word, and the macros that have it."""
    return {word} | {name for name, body in macros.items()
                     if any(token.text == word for token in body)}


def without_operators(tokens: list[Token], operators: set[str]) -> Iterator[Token]:
    at = 0
    while at < len(tokens):
        if tokens[at].text in operators and tokens[at + 1].text == "(":
            at = closing(tokens, at + 1)
        else:
            yield tokens[at]
        at += 1


def declarators(tokens: list[Token],
                macros: dict[str, list[Token]]) -> Iterator[tuple[Token, set[str]]]:
    """The names that a run of declarations declares, each with the words that came before it."""
    tokens = list(without_operators(tokens, OPERATORS | with_macros("__attribute__", macros)))
    words: set[str] = set()
    is_named = False  # the present declarator has had its name
    at = 0
    while at < len(tokens):
        token, after = tokens[at], [each.text for each in tokens[at + 1:at + 3]]
        if token.text in ",;":
            words, is_named = (words if token.text == "," else set()), False
        elif token.text == "(" and after[:1] == ["*"] and not is_named:
            pass  # the name of a pointer to a function is inside
        elif token.text in "([{":
            is_body = token.text == "{" and is_named and tokens[at - 1].text == ")"
            at = closing(tokens, at)
            if is_body:
                words, is_named = set(), False
        elif token.is_name and not is_named:
            is_tag = at > 0 and tokens[at - 1].text in TAGS
            is_named = after[0] in "([=,;:)" and after != ["(", "*"] and not is_tag
            if is_named:
                yield token, words
            words = words | {token.text}
        at += 1


def bodies(tokens: list[Token]) -> Iterator[tuple[str, Token | None, list[Token], int]]:
    """Each struct, union and enum that is defined: its kind, tag, body and depth of braces."""
    depth = 0
    for at, token in enumerate(tokens):
        depth += (token.text == "{") - (token.text == "}")
        if token.text in TAGS:
            tag = tokens[at + 1] if tokens[at + 1].is_name else None
            brace = at + (2 if tag else 1)
            if tokens[brace].text == "{":
                yield token.text, tag, tokens[brace + 1:closing(tokens, brace)], depth


class File:
    def __init__(self, path: str):
        self.path = path
        self.text = GUARD.sub(r"\2", Path(path).read_text())
        self.includes = [own for own in map(find_own, INCLUDE.findall(self.text)) if own]
        self.code: list[Token] = []
        self.directives: list[list[Token]] = []
        self.read_tokens()
        self.macros = {line[2].text: line[3:] for line in self.directives
                       if line[1].text == "define"}
        self.renamed: dict[str, str] = {}

    def read_tokens(self) -> None:
        into = self.code
        for match in TOKEN.finditer(self.text):
            if match[0] == "\n":
                into = self.code
            elif not match["skipped"]:
                if match[0] == "#" and into is self.code:
                    self.directives.append(into := [])
                into.append(Token(match))

    def is_public(self) -> bool:
        return self.path.startswith("include/")

    def find_names(self, macros: dict[str, list[Token]]) -> None:
        """Sets the names of file scope that it defines without linkage, and those with it."""
        static = with_macros("static", macros)
        self.defined, self.external = set(self.macros), set()
        for token, words in declarators(self.code, macros):
            if words & static or "typedef" in words:
                is_only_a_tag = words == {"typedef", "struct", token.text}
                self.defined |= set() if is_only_a_tag else {token.text}
            else:
                self.external.add(token.text)
        for kind, tag, body, depth in bodies(self.code):
            self.defined |= {tag.text} if tag and depth == 0 else set()
            if kind == "enum" and depth == 0:
                self.defined |= {token.text for before, token in zip([None, *body], body)
                                 if token.is_name and (before is None or before.text == ",")}

    def mark_members(self, macros: dict[str, list[Token]]) -> None:
        offsets = with_macros("offsetof", macros)  # the last argument of each is a member
        for tokens in [self.code, *self.directives]:
            for at, token in enumerate(tokens[:-1]):
                after = tokens[at + 1]
                after.is_member |= token.text in (".", "->")
                if token.text == "__attribute__":
                    attributes = tokens[at + 2:closing(tokens, at + 1)]
                    for before, attribute in zip(attributes, attributes[1:]):
                        attribute.is_member |= before is attributes[0] or before.text == ","
                elif token.text in offsets and after.text == "(" and tokens is self.code:
                    arguments = tokens[at + 1:closing(tokens, at + 1)]
                    last = max(n for n, each in enumerate(arguments) if each.text in "(,")
                    arguments[last + 1].is_member = True
        for kind, _, body, _ in bodies(self.code):
            for member, _ in declarators(body if kind != "enum" else [], macros):
                member.is_member = True

    def rewritten(self, names: dict[str, str], macros: dict[str, list[Token]]) -> str:
        parts, end = [], 0
        for token in sorted(sum(self.directives, self.code), key=lambda token: token.start):
            if token.text in names and (not token.is_member or token.text in macros):
                parts += [self.text[end:token.start], names[token.text]]
                end = token.start + len(token.text)
        return "".join(parts) + self.text[end:]


def find_own(included: str) -> str | None:
    return next((path for path in (f"include/{included}", included) if Path(path).is_file()), None)


class Library:
    """The files in the order of the output, in which each comes after those that it includes."""

    def __init__(self, paths: list[str]):
        self.files: dict[str, File] = {}
        self.seen: dict[str, dict[str, File]] = {}  # by each file, itself included
        for path in paths:
            self.add(path)
        for file in self.files.values():
            file.find_names(self.macros(file))
            file.mark_members(self.macros(file))
        self.choose_names()

    def add(self, path: str) -> dict[str, File]:
        if path not in self.files:
            file, seen = File(path), {}
            for included in file.includes:
                seen |= self.add(included)
            self.files[path], self.seen[path] = file, seen | {path: file}
        return self.seen[path]

    def macros(self, file: File) -> dict[str, list[Token]]:
        return {name: body for each in self.seen[file.path].values()
                for name, body in each.macros.items()}

    def prefix(self, file: File) -> str:
        """The shortest end of its path that no other file of its kind has."""
        parts = Path(file.path).parts
        ends = ("/".join(parts[-count:]) for count in range(1, len(parts) + 1))
        end = next(end for end in ends
                   if sum(f"/{path}".endswith(f"/{end}") for path in self.files) == 1)
        return re.sub(r"\W", "_", end.removesuffix(".c")) + "__"

    def choose_names(self) -> None:
        headers = [file for file in self.files.values() if file.path.endswith(".h")]
        in_headers = Counter(name for file in headers for name in file.defined | file.external)
        for file in self.files.values():
            included = [each for each in self.seen[file.path].values() if each is not file]
            if file in headers:
                names = {name for name in file.defined
                         if in_headers[name] > 1 and not file.is_public()}
            else:  # a struct whose name a header gives is that header's
                names = file.defined - {token.text for each in included for token in each.code
                                        if token.text.startswith("zab_")}
            prefix = self.prefix(file)
            file.renamed = {name: (prefix.upper() if name.isupper() else prefix) + name
                            for name in names}

    def text(self, file: File) -> str:
        names = {old: new for each in self.seen[file.path].values()
                 for old, new in each.renamed.items()}
        return f"\n/* {f' {file.path} ':=^94} */\n\n" + file.rewritten(names, self.macros(file))


def lift_includes(text: str, lifted: set[str]) -> str:
    """Drops our own includes, and moves the system's to `lifted`. One under a condition stays, and
    what it declares must not be hidden."""
    lines, depth = [], 0
    for line in text.splitlines(keepends=True):
        depth += line.startswith("#if") - line.startswith("#endif")
        include = INCLUDE.match(line)
        if not include:
            lines.append(line)
        elif not find_own(include[1]) and depth > 0:
            lines += ["#pragma GCC visibility push(default)\n", line,
                      "#pragma GCC visibility pop\n"]
        elif not find_own(include[1]):
            lifted.add(f"#include <{include[1]}>\n")
    return re.sub(r"\n{3,}", "\n\n", "".join(lines))


def join(library: Library, public: bool) -> tuple[str, str]:
    """The system's includes, and all else."""
    lifted: set[str] = set()
    body = lift_includes("".join(library.text(file) for file in library.files.values()
                                 if file.is_public() == public), lifted)
    return "".join(sorted(lifted)), body


def main() -> None:
    folder = Path(sys.argv[1])
    library = Library([*sorted(map(str, Path("include/zab").glob("*.h"))), *sys.argv[2:]])
    version = library.files["include/zab/common.h"].macros["ZAB_VERSION"][0].text.strip('"')
    notice = f"/* libzab {version}, written by `make amalgamation`. Edit the sources instead.\n * "
    folder.mkdir(parents=True, exist_ok=True)
    includes, body = join(library, public=True)
    (folder / "zab.h").write_text(
        f"{notice}This is the whole API, with the test kit. */\n"
        f"#ifndef ZAB_H\n#define ZAB_H\n\n{includes}{body}\n#endif\n")
    includes, body = join(library, public=False)
    (folder / "zab.c").write_text(
        f"{notice}Compile it as C11 or later, with -pthread. "
        f"`file__name` is `name` in the source of that file. */\n{PREAMBLE}{includes}"
        f"{BEFORE_BODY}{body}{AFTER_BODY}")


if __name__ == "__main__":
    main()
