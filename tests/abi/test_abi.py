"""The libraries keep the recorded ABI, and the comparison tells growth from breaks."""

import re
import subprocess

import pytest

import abi

of_each_release = pytest.mark.parametrize(
    "record", [abi.RECORDS, *abi.RECORDS.glob("*.*.*/")], ids=lambda folder: folder.name
)


@of_each_release
@pytest.mark.parametrize("name", abi.LIBRARIES)
def test_the_library_keeps_its_abi(record, name):
    report = abi.breaks(record / f"{name}.abi", abi.built(name), abi.HEADERS)
    assert not report, report


@of_each_release
def test_constants_keep_their_values(record):
    recorded = set((record / "constants.txt").read_text().splitlines())
    assert recorded
    assert recorded - abi.constants(abi.HEADERS) == set()


HEADER = """
#include <stddef.h>
typedef struct handle handle;
typedef enum status { GOOD = 0, BAD = 1 } status;
typedef struct item { size_t size; long first; int second; } item;
typedef struct pair { long left, right; } pair;
typedef struct options { size_t size; item *items; pair *pairs; int (*log)(long); } options;
"""
SOURCE = """
#include "api.h"
struct handle { int inner; };
status start(const options *given, handle *made) { return given && made->inner; }
int stop(int how) { return how; }
"""
APPEND = ("int second;", "int second; long third;")


def build(folder, edits):
    files = {folder / "include" / "api.h": HEADER, folder / "api.c": SOURCE}
    (folder / "include").mkdir(parents=True)
    for path, text in files.items():
        for old, new in edits:
            assert old in HEADER + SOURCE
            text = text.replace(old, new)
        path.write_text(text)
    subprocess.run(
        "cc -g -shared -fPIC -Iinclude api.c -o api.so", shell=True, cwd=folder, check=True
    )
    return folder / "api.so", folder / "include"


@pytest.fixture
def breaks_after(tmp_path):
    record = tmp_path / "api.abi"
    record.write_text(abi.describe(*build(tmp_path / "old", [])))
    return lambda edits: abi.breaks(record, *build(tmp_path / "new", edits))


GROWTH = {
    "an appended field": [APPEND],
    "a new function": [("int stop(", "void more(void) {} int stop(")],
    "a new enumerator": [("BAD = 1", "BAD = 1, WORSE = 2")],
    "a change behind a handle": [("int inner;", "long before; int inner;")],
}
BREAKS = {
    "an inserted field": [("long first;", "long before; long first;")],
    "a field in the padding": [("int second;", "int second; int third;")],
    "a removed field": [("int second;", "")],
    "swapped fields": [("item *items; pair *pairs;", "pair *pairs; item *items;")],
    "a retyped field beside an appended one": [APPEND, ("long first;", "double first;")],
    "a field appended without a size": [("left, right", "left, right, more")],
    "a changed callback": [("(*log)(long)", "(*log)(long, long)")],
    "a renumbered enumerator": [("BAD = 1", "BAD = 2")],
    "a removed function": [("int stop(", "static int stop(")],
    "a changed parameter": [("int how", "long how")],
}


@pytest.mark.parametrize("change", GROWTH)
def test_growth_is_allowed(breaks_after, change):
    assert breaks_after(GROWTH[change]) == ""


@pytest.mark.parametrize("change", BREAKS)
def test_a_break_is_reported(breaks_after, change):
    assert re.search("1 (Removed|Changed)", breaks_after(BREAKS[change]))
