"""The zip for Windows is whole: it needs no DLL but its own and the system's."""

import re
import zipfile

import pytest

from outside import HEADERS, LIBRARIES, VERSION, packaged, run

OF_WINDOWS = "advapi32 bcrypt crypt32 iphlpapi kernel32 msvcrt ntdll secur32 userenv ws2_32"
BUILT_IN = "curl expat jansson libmicrohttpd libsodium mingw-w64 sqlite3 tre xxhash"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zip")
    with zipfile.ZipFile(packaged("*.zip")) as archive:
        archive.extractall(folder)
    return folder / f"kvstow-{VERSION}-windows-x64"


def test_it_has_every_dll_that_windows_lacks_and_no_other(unpacked):
    files = {path.name for path in (unpacked / "bin").iterdir()}
    dumps = run("x86_64-w64-mingw32-objdump", "-p", *files, cwd=unpacked / "bin")
    needed = set(re.findall(r"dll name: (\S+)", dumps.lower()))
    assert needed - {f"{name}.dll" for name in OF_WINDOWS.split()} == files - {"kvstow.exe"}


def test_it_has_the_headers_the_import_libraries_and_the_licences(unpacked):
    assert sorted(path.name for path in (unpacked / "include/kvstow").iterdir()) == HEADERS
    assert all((unpacked / f"lib/lib{name}.dll.a").is_file() for name in LIBRARIES)
    assert all((unpacked / f"licences/{name}.txt").read_text() for name in BUILT_IN.split())
    assert (unpacked / "LICENSE").is_file() and list(unpacked.glob("licences/LGPL*"))
    versions = re.findall(r"^(\w+)=\d", (unpacked / "licences/README.txt").read_text(), re.M)
    assert set(versions) == set(BUILT_IN.split()) - {"mingw-w64"}
