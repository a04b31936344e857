"""Records an ABI and compares with it. Run it to record the built libraries.

The first release's record lies beside this file, and each later one's in a folder of its version.

abidiff's own rule for appended fields would also hide other changes to the same struct. So appended
fields are cut from the new description, and abidiff then gets no leeway.
"""

import os
import re
import subprocess
import tempfile
import xml.etree.ElementTree as ElementTree
from pathlib import Path

RECORDS = Path(__file__).resolve().parent
HEADERS = RECORDS.parent.parent / "include" / "kvstow"
LIBRARIES = ["libkvstow", "libkvstow-s3"]


def built(name):
    return Path(os.environ["KVSTOW_LIBRARY"]).with_name(f"{name}.so")


def describe(library, headers):
    """The exported functions and the public types that they reach, without paths or lines."""
    options = ["--no-architecture", "--no-comp-dir-path", "--no-corpus-path", "--no-elf-needed"]
    options += ["--no-parameter-names", "--no-show-locs", "--short-locs", "--type-id-style", "hash"]
    options += ["--drop-private-types", "--drop-undefined-syms", "--headers-dir", headers]
    text = subprocess.check_output(["abidw", *options, library], text=True)
    if "<function-decl" not in text:
        raise RuntimeError(f"{library} has no debug information; build it as RelWithDebInfo")
    return text


def structs(corpus):
    return [each for each in corpus.iter("class-decl") if each.find("data-member") is not None]


def cut_appended_fields(corpus, recorded):
    """A field in the old padding stays, since old programs leave anything there."""
    old_bits = {
        struct.get("name"): int(struct.get("size-in-bits"))
        for struct in structs(recorded)
        if struct.find("data-member/var-decl").get("name") == "size"
    }
    for struct in structs(corpus):
        bits = old_bits.get(struct.get("name"))
        if bits and int(struct.get("size-in-bits")) > bits:
            struct.set("size-in-bits", str(bits))
            for member in struct.findall("data-member"):
                if int(member.get("layout-offset-in-bits")) >= bits:
                    struct.remove(member)


def breaks(record, library, headers):
    """What abidiff objects to, or an empty string."""
    corpus = ElementTree.fromstring(describe(library, headers))
    cut_appended_fields(corpus, ElementTree.parse(record).getroot())
    with tempfile.NamedTemporaryFile(suffix=".abi") as current:
        ElementTree.ElementTree(corpus).write(current.name)
        command = ["abidiff", "--no-default-suppression", "--no-added-syms", record, current.name]
        result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 0:
        return ""
    return f"abidiff exited with {result.returncode}\n{result.stdout}{result.stderr}"


def constants(headers):
    """Macros and enumerators, which abidiff misses where they pass through integer fields."""
    text = "".join(path.read_text() for path in headers.glob("*.h"))
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
    found = re.findall(r"^#define (KVSTOW_\w+) +(.*\S)", text, re.M)
    for body in re.findall(r"enum \w* *\{(.*?)\}", text, re.S):
        for enumerator in filter(str.strip, body.split(",")):
            name, equals, value = enumerator.partition("=")
            if not equals:
                raise ValueError(f"{name.strip()} needs a value of its own")
            found.append((name.strip(), value.strip()))
    return {
        f"{name} {value}" for name, value in found if name not in ("KVSTOW_API", "KVSTOW_VERSION")
    }


if __name__ == "__main__":
    record = RECORDS / re.search(r'KVSTOW_VERSION "(.+)"', (HEADERS / "status.h").read_text())[1]
    record.mkdir()  # A release's record is never rewritten.
    for library in LIBRARIES:
        (record / f"{library}.abi").write_text(describe(built(library), HEADERS))
    (record / "constants.txt").write_text("".join(f"{c}\n" for c in sorted(constants(HEADERS))))
