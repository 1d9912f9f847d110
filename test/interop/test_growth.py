"""A program keeps working when the library's structs have grown since it was built."""
import re

import pytest

from harness import BUILD, ROOT, free_port, run

HEADERS = {path.name: path.read_text() for path in (ROOT / "include/zab").glob("*.h")}
STRUCT = re.compile(r"(typedef struct (\w+) \{\n)(.*?)(\n\} \2;)", re.S)
# The last field that the older program knows of.
LAST_FIELDS = {"zab_op": "range", "zab_range": "prefix", "zab_result": "result_count",
               "zab_session_info": "password", "zab_status": "role", "zab_grant": "path",
               "zab_metrics": "applied", "zab_tree_counts": "znodes", "zab_holdings": "kept",
               "zab_view_info": "node_count", "zab_verdict": "duty"}
# These keep their sizes, or the library reads only fields that they have always had.
NEED_NO_SIZE = {"zab_reason", "zab_member", "zab_listed", "zab_view_node"}


def shrink(found):
    start, name, body, end = found.groups()
    body = re.sub(r"/\*.*?\*/", "", body, flags=re.S)
    if name == "zab_membership":
        body = body.replace("ZAB_MEMBERS_MAX", "2")
    elif name in LAST_FIELDS:
        body = body[:body.index(";", re.search(rf"\b{LAST_FIELDS[name]}[;\[]", body).start()) + 1]
    return start + body + end


def build(folder, change, source):
    (folder / "zab").mkdir()
    for name, text in HEADERS.items():
        (folder / "zab" / name).write_text(STRUCT.sub(change, text))
    built = run("cc", "-fsanitize=address", f"-I{folder}", source, BUILD / "libzab.so", "-pthread",
                f"-Wl,-rpath,{BUILD}", "-o", folder / "host")
    assert built.returncode == 0, built.stderr
    return folder / "host"


@pytest.fixture(scope="module")
def older_host(tmp_path_factory):
    return build(tmp_path_factory.mktemp("older"), shrink, ROOT / "test/interop/growth_host.c")


@pytest.mark.parametrize("kind", ["local", "remote"])
def test_a_program_with_smaller_structs_works(older_host, kind, tmp_path):
    ran = run(older_host, kind, free_port(), cwd=tmp_path)
    assert (ran.returncode, ran.stdout) == (0, "passed\n"), ran.stderr


def test_a_program_with_larger_structs_gets_zeros_and_a_reason(tmp_path):
    def grow(found):
        later = "\nuint64_t later;" if found[2] in LAST_FIELDS else ""
        return found[1] + found[3] + later + found[4]

    (tmp_path / "host.c").write_text("""
        #include <stdio.h>
        #include <zab/zab.h>
        int main(void) {
            zab_node *node;
            zab_session *session;
            zab_status status = {.later = 7};
            zab_open(&(zab_options){sizeof(zab_options), .folder = "data"}, &node, NULL);
            zab_session_open(node, NULL, &session);
            zab_broadcast_status(zab_node_broadcast(node), &status);
            int error = zab_call(session, &(zab_op){ZAB_PING}, NULL);
            printf("%d %s %s", (int)status.later, zab_error_name(error), zab_session_why(session));
            return zab_close(node, 0);
        }""")
    ran = run(build(tmp_path, grow, tmp_path / "host.c"), cwd=tmp_path)
    assert ran.stdout.startswith("0 ZAB_EINVAL the program was built for a later"), ran.stderr


def test_every_function_that_needs_the_caller_s_sizes_gets_them():
    """It does if it fills in a struct, or reads one that has no `size` of its own."""
    text = "".join(HEADERS.values())
    bodies = {name: body for _, name, body, _ in STRUCT.findall(text)}
    needy = set()
    for function, parameters in re.findall(r"^ZAB_API [^(]*?(\w+)\((.*?)\);", text, re.M | re.S):
        for const, name in re.findall(r"(const )?(\w+) \*\w", parameters):
            if name in bodies.keys() - NEED_NO_SIZE:
                if not (const and bodies[name].lstrip().startswith("size_t size;")):
                    needy.add(function.removesuffix("_sized"))
    assert needy - {"zab_result_free", "zab_task_result_free"} == set(
        re.findall(r"^#define (\w+) \1_inline$", text, re.M))


@pytest.mark.parametrize("compiler", ["gcc -xc", "g++ -xc++ -std=c++17"])
def test_those_functions_can_be_used_like_any_other(compiler, tmp_path):
    (tmp_path / "host.c").write_text("""
        #include <zab/zab.h>
        #ifdef __cplusplus
        #define ADDRESS(...) &static_cast<const zab_op &>(zab_op{__VA_ARGS__})
        #else
        #define ADDRESS(...) &(zab_op){__VA_ARGS__}
        #endif
        int zab_call(zab_session *, const zab_op *, zab_result **);
        int main(void) {
            struct { int (*zab_call)(zab_session *, const zab_op *, zab_result **); } table;
            table.zab_call = &zab_call;
            return zab_call(NULL, ADDRESS(ZAB_EXISTS, 0, "/"), NULL) != ZAB_EINVAL ||
                   (zab_call)(NULL, NULL, NULL) != ZAB_EINVAL ||
                   table.zab_call(NULL, NULL, NULL) != ZAB_EINVAL;
        }""")
    built = run(*compiler.split(), "-Werror", f"-I{ROOT}/include", "host.c", f"-L{BUILD}", "-lzab",
                f"-Wl,-rpath,{BUILD}", "-o", "host", cwd=tmp_path)
    assert built.returncode == 0, built.stderr
    assert run(tmp_path / "host").returncode == 0
