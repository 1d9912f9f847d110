"""Installs as a user would, and builds the election example against what was installed."""
import os
import re
import shlex
import shutil
import signal
from collections import namedtuple

import pytest

from harness import ROOT, free_port, run, wait_until

VERSION = re.search(r'ZAB_VERSION "(.*)"', (ROOT / "include/zab/common.h").read_text())[1]
SONAME = (ROOT / ".packaging/symbols.txt").read_text().split()[0]
# Nothing of the make that runs these tests, or of the user's settings, gets through.
CLEAN = {"PATH": os.environ["PATH"]}
FOLDERS = ["PREFIX", "BINDIR", "LIBDIR", "INCLUDEDIR", "MANDIR", "DOCDIR", "PKGCONFIGDIR",
           "CMAKEDIR"]
PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(election C)
find_package(zab REQUIRED)
find_package(zab REQUIRED)
add_executable(shared election.c)
target_link_libraries(shared zab::zab)
add_executable(static election.c)
target_link_libraries(static zab::static)
"""

Installed = namedtuple("Installed", "source prefix")


def must(*command, env=None, **options):
    """Returns the output of a command that succeeds with no warning."""
    done = run(*command, env={**CLEAN, **(env or {})}, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def make(source, *arguments, **options):
    return must("make", "-s", f"-j{len(os.sched_getaffinity(0))}", *arguments, cwd=source,
                **options)


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")
            if path.is_symlink() or not path.is_dir()}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Makes git clones of the working tree, as it would be if it were committed now."""
    origin = tmp_path_factory.mktemp("origin")
    must("git", "init", "-q", "--bare", "-b", "main", origin)
    git = ["git", f"--git-dir={origin}", f"--work-tree={ROOT}", "-c", "user.name=test",
           "-c", "user.email=test@example.invalid"]
    must(*git, "add", "-A", cwd=ROOT)
    must(*git, "commit", "-qm", "Test", cwd=ROOT)

    def make_clone():
        source = tmp_path_factory.mktemp("a clone")
        must("git", "clone", "-q", origin, source)
        return source
    return make_clone


@pytest.fixture(scope="module")
def from_archive(clone, tmp_path_factory):
    """gcc with the default flags, since some of its warnings need the optimiser."""
    packed, folder = clone(), tmp_path_factory.mktemp("archive")
    make(packed, "dist")
    must("tar", "xzf", packed / f"build/libzab-{VERSION}.tar.gz", cwd=folder)
    installed = Installed(folder / f"libzab-{VERSION}", folder / "prefix")
    make(installed.source, "install", "CC=gcc", f"PREFIX={installed.prefix}")
    return installed


@pytest.fixture(scope="module")
def from_clone(clone, tmp_path_factory):
    installed = Installed(clone(), tmp_path_factory.mktemp("clone") / "Jo's R&D  tools")
    make(installed.source, "install", "CC=clang", "CFLAGS=-O0", f"PREFIX={installed.prefix}")
    return installed


@pytest.fixture(params=["from_archive", "from_clone"])
def installed(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def project(tmp_path):
    shutil.copy(ROOT / "examples/election.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    return tmp_path


def pkg_config(prefix, *options, libdir="lib"):
    return shlex.split(must("pkg-config", *options, "zab",
                            env={"PKG_CONFIG_LIBDIR": str(prefix / libdir / "pkgconfig")}))


def build_by_pkg_config(project, prefix, compiler="cc"):
    start = [compiler, "election.c", *pkg_config(prefix, "--cflags")]
    must(*start, *pkg_config(prefix, "--libs"), f"-Wl,-rpath,{prefix}/lib", "-o", "shared",
         cwd=project)
    must(*start, "-Wl,-Bstatic", *pkg_config(prefix, "--static", "--libs"), "-Wl,-Bdynamic",
         "-o", "static", cwd=project)


def build_by_cmake(project, prefix):
    must("cmake", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=project)
    assert f"zab_DIR:PATH={prefix}/" in (project / "CMakeCache.txt").read_text()
    must("cmake", "--build", ".", cwd=project)


def check_election(lab, project):
    """The two programs elect a leader together, and another once it has gone."""
    assert f"[{SONAME}]" in must("readelf", "-d", project / "shared")
    assert "libzab" not in must("readelf", "-d", project / "static")
    addresses = ",".join(f"{n}=localhost:{free_port()}" for n in (1, 2, 3))
    members = [lab.process(project / name, n, addresses, project / f"data{n}").start()
               for n, name in enumerate(["shared", "static", "shared"], 1)]
    for _ in range(2):
        leader = wait_until(lambda: [member for member in members
                                     if member.running() and " works " in member.output()],
                            "a leader works")[0]
        assert leader.stop() == 0


@pytest.mark.parametrize("build", [build_by_pkg_config, build_by_cmake])
def test_the_election_runs_outside_the_checkout(installed, build, project, lab):
    build(project, installed.prefix)
    check_election(lab, project)


def test_everything_tells_one_version(installed):
    assert pkg_config(installed.prefix, "--modversion") == [VERSION]
    assert f"\n## {VERSION}\n" in (installed.source / "CHANGELOG.md").read_text()
    programs = list((installed.prefix / "bin").iterdir())
    assert "zabd" in [program.name for program in programs]
    for program in programs:
        assert must(program, "--version") == f"{program.name} {VERSION}\n"
        page = installed.prefix / f"share/man/man1/{program.name}.1"
        assert must("mandoc", "-T", "lint", "-W", "warning", page) == ""
        text = re.sub(".\b", "", must("mandoc", "-T", "ascii", page))
        assert f"libzab {VERSION}" in text
        for option in re.findall(r"--[a-z-]+", must(program, "--help")):
            assert option in text


def test_a_staged_install_can_move(from_clone, project, lab):
    stage, moved = project / "the stage", project / "moved"
    libdir = "lib/" + must("gcc", "-print-multiarch").strip()
    make(from_clone.source, "install", f"DESTDIR={stage}", f"PREFIX={project}/final",
         f"LIBDIR={project}/final/{libdir}", f"INCLUDEDIR={project}/final/other/headers")
    assert not (project / "final").exists()
    (stage / project.relative_to("/") / "final").rename(moved)
    assert files(stage) == set()
    assert not any(bytes(stage) in (moved / name).read_bytes() for name in files(moved))
    assert pkg_config(moved, f"--define-variable=prefix={moved}", "--cflags", "--libs",
                      libdir=libdir) == [f"-I{moved}/other/headers", f"-L{moved}/{libdir}", "-lzab"]
    build_by_cmake(project, moved)
    check_election(lab, project)


def test_cmake_takes_only_versions_that_fit(from_clone, tmp_path):
    major, minor, patch = map(int, VERSION.split("."))
    later = f"{major}.{minor}.{patch + 1}"
    wanted = {"": 1, f"{major}.{minor}": 1, f"{VERSION} EXACT": 1, later: 0, f"{major + 1}": 0,
              "0.0.1": 0, f"0.0.1...{VERSION}": 1, f"0.0.1...<{VERSION}": 0, f"{later}...99": 0}
    (tmp_path / "CMakeLists.txt").write_text("\n".join([
        "cmake_minimum_required(VERSION 3.19)", "project(versions C)",
        *(f'find_package(zab {version} QUIET NO_DEFAULT_PATH PATHS "{from_clone.prefix}")\n'
          f'message(STATUS "asked {version}: ${{zab_FOUND}}")' for version in wanted)]))
    found = re.findall(r"asked (.*): (\d)", must("cmake", ".", cwd=tmp_path))
    assert {version: int(answer) for version, answer in found} == wanted


def test_install_only_copies_and_uninstall_leaves_nothing(installed, tmp_path):
    def times():
        return {path: path.lstat().st_mtime_ns for path in installed.source.rglob("*")}

    theirs = {"usr/local/lib/libzabbix.so", "usr/local/include/other.h"}
    for name in theirs:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    before, present = times(), set(tmp_path.rglob("*"))
    for _ in range(2):
        make(installed.source, "install", "CC=false", f"DESTDIR={tmp_path}", umask=0o077)
    assert times() == before
    assert files(tmp_path) - theirs == {f"usr/local/{name}" for name in files(installed.prefix)}
    for path in set(tmp_path.rglob("*")) - present:
        assert path.stat().st_mode & 0o777 in (0o644, 0o755), path
    for _ in range(2):
        make(installed.source, "uninstall", f"DESTDIR={tmp_path}")
    assert files(tmp_path) == theirs
    assert [path.name for path in tmp_path.rglob("*zab*")] == ["libzabbix.so"]


@pytest.mark.parametrize("setting, cause", [
    *((f"{name}=~/here", f"{name} must be an absolute path") for name in FOLDERS),
    *((f"PREFIX=/a{character}b", "PREFIX must hold no") for character in ["$$", *';\\"\n'])])
def test_a_bad_folder_is_refused(from_clone, setting, cause, tmp_path):
    done = run("make", "install", f"DESTDIR={tmp_path}/", setting, cwd=from_clone.source, env=CLEAN)
    assert done.returncode != 0 and cause in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_dist_refuses_to_leave_out_a_change(clone):
    source = clone()
    (source / "README.md").write_text("changed")
    done = run("make", "dist", cwd=source, env=CLEAN)
    assert done.returncode != 0 and "every change committed" in done.stderr


def test_make_symbols_writes_the_list(from_clone):
    listed = from_clone.source / ".packaging/symbols.txt"
    listed.unlink()
    make(from_clone.source, "symbols")
    assert listed.read_text() == (ROOT / ".packaging/symbols.txt").read_text()


@pytest.fixture(scope="module")
def on_musl(clone, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("musl")
    make(clone(), "all", "install", "CC=musl-gcc", "CFLAGS=-O0", f"PREFIX={prefix}")
    return prefix


def test_the_election_runs_on_musl(on_musl, project, lab):
    build_by_pkg_config(project, on_musl, "musl-gcc")
    assert "ld-musl" in must("readelf", "-l", project / "shared")
    check_election(lab, project)


def test_zabd_on_musl_keeps_its_data_through_a_kill(on_musl, lab, connect):
    ensemble = lab.ensemble("snapSizeLimitInKb=64")
    for server in ensemble.servers:
        server.command[0] = str(on_musl / "bin/zabd")
    client = connect(ensemble.start())
    values = {f"/{n}": bytes([n]) * 100_000 for n in range(8)}
    for path, value in values.items():
        client.create(path, value)
    client.stop()
    for server in ensemble.servers:
        server.stop(signal.SIGKILL)
    client = connect(ensemble.start())
    assert {path: client.get(path)[0] for path in values} == values


def test_a_callback_has_a_full_stack_on_musl(on_musl, project):
    """musl's own default for a thread is 128 KiB."""
    (project / "deep.c").write_text("""
        #include <zab/zab.h>
        static void go_deep(void *reached, const zab_result *result) {
            volatile char frame[4 << 20];
            for (size_t i = sizeof frame; i > 0; i -= 1024) frame[i - 1] = 1;
            *(bool *)reached = result->error == ZAB_OK;
        }
        int main(void) {
            zab_node *node;
            zab_session *session;
            zab_op sync = {ZAB_SYNC, .path = "/"};
            bool reached = false;
            return zab_open(&(zab_options){sizeof(zab_options), .folder = "data"}, &node, NULL) ||
                   zab_session_open(node, NULL, &session) ||
                   zab_submit(session, &sync, go_deep, &reached) ||
                   zab_call(session, &sync, NULL) || !reached || zab_close(node, 0);
        }""")
    must("musl-gcc", "-static", "deep.c", *pkg_config(on_musl, "--static", "--cflags", "--libs"),
         cwd=project)
    must("./a.out", cwd=project)
