"""The Debian package has the installed tree, and depends on just what that needs."""

import re
from pathlib import Path

import pytest

from outside import VERSION, needed_by, packaged, run


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run("dpkg-deb", "--extract", packaged("*.deb"), folder)
    return folder / "usr"


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_it_has_the_installed_files_in_debians_places(unpacked, prefix):
    assert files_in(prefix) - files_in(unpacked) == {
        "share/man/man1/kvstow.1",
        "share/zsh/site-functions/_kvstow",
    }
    assert files_in(unpacked) - files_in(prefix) == {
        "share/doc/kvstow/copyright",
        "share/man/man1/kvstow.1.gz",
        "share/zsh/vendor-completions/_kvstow",
    }


def test_its_files_are_roots_and_for_all_to_read():
    for line in run("dpkg-deb", "--contents", packaged("*.deb")).splitlines():
        assert re.match(r"([-d]rwxr-xr-x|-rw-r--r--|lrwxrwxrwx) root/root .* \./usr/", line), line


def test_its_program_runs(unpacked):
    assert VERSION in run(unpacked / "bin/kvstow", "version")
    assert run("dpkg-deb", "--field", packaged("*.deb"), "Version").strip() == VERSION


def test_it_depends_on_the_packages_of_its_libraries(unpacked):
    binaries = [unpacked / "bin/kvstow", *unpacked.glob("lib/*.so")]
    needed = {name for path in binaries for name in needed_by(path) if "kvstow" not in name}
    loaded = dict(re.findall(r"(\S+) => (\S+)", run("ldd", *binaries)))
    patterns = [f"*/{Path(loaded[name]).parent.name}/{name}" for name in needed & set(loaded)]
    owners = set(re.findall(r"^([^: ]+):", run("dpkg-query", "--search", *patterns), re.M))
    depends = run("dpkg-deb", "--field", packaged("*.deb"), "Depends")
    assert {entry.split()[0] for entry in depends.split(",")} == owners
