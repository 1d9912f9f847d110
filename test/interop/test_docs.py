"""The code in the docs compiles, and prints what the docs say."""
import re

import pytest

from harness import BUILD, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"```c\n(.*?)```\n(?:\n```output\n(.*?)```)?", re.S)
HEADER = re.compile(r"/\* (\w+\.h) \*/")  # starts a block that the page's programs include
PROGRAMS = [pytest.param(page.read_text(), *block, id=f"{page.name}-{n}")
            for page in PAGES for n, block in enumerate(BLOCK.findall(page.read_text()))
            if not HEADER.match(block[0])]
TLS = [*(BUILD / f"obj/examples/tls/{name}.o" for name in ("openssl", "subject", "context")),
       f"-I{ROOT}/examples/tls", "-lssl", "-lcrypto"]


def write_headers(page, folder):
    for block, _ in BLOCK.findall(page):
        if header := HEADER.match(block):
            (folder / header[1]).write_text(block)


def build(page, source, program):
    write_headers(page, program.parent)
    program.with_suffix(".c").write_text(source)
    built = run("cc", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include", program.with_suffix(".c"),
                *(TLS if '"tls.h"' in source else []), BUILD / "libzab.a",
                "-pthread", "-o", program)
    assert built.returncode == 0, built.stderr
    return program


@pytest.mark.parametrize("page, source, output", PROGRAMS)
def test_a_program_in_the_docs(page, source, output, tmp_path):
    build(page, source, tmp_path / "a.out")
    if output:
        ran = run("./a.out", cwd=tmp_path)
        assert (ran.returncode, ran.stdout) == (0, output), ran.stderr


def check_as_cxx(*sources):
    built = run("g++", "-xc++", "-std=c++20", "-Wall", "-Werror", "-fsyntax-only",
                f"-I{ROOT}/include", f"-I{ROOT}/examples/tls", *sources)
    assert built.returncode == 0, built.stderr


@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md", "docs/embedding.md"])
def test_what_newcomers_are_shown_is_cxx20_too(name, tmp_path):
    page = (ROOT / name).read_text()
    write_headers(page, tmp_path)
    for n, (block, _) in enumerate(BLOCK.findall(page)):
        if not HEADER.match(block):
            (tmp_path / f"{n}.cc").write_text(block)
    check_as_cxx(*tmp_path.glob("*.cc"))


def test_the_examples_are_cxx20_too():
    check_as_cxx(*ROOT.glob("examples/*.c"))


def test_the_readme_shows_the_election_example():
    assert (ROOT / "examples/election.c").read_text() in (ROOT / "README.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
