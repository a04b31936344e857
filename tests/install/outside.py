"""Runs commands as a user would, with nothing of the checkout or the test set-up in reach."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["KVSTOW_PROGRAM"]).parent
VERSION = re.search(r'VERSION "(.*)"', (ROOT / "include/kvstow/status.h").read_text())[1]
HEADERS = sorted(path.name for path in (ROOT / "include/kvstow").glob("*.h"))
LIBRARIES = ["kvstow", "kvstow-s3"]
OF_THE_SET_UP = ("KVSTOW_", "PYTHONPATH", "LD_LIBRARY_PATH", "AWS_", "MAKE", "GIT_")


def run(*words, cwd="/", fails=False, **variables):
    """What the command printed."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(OF_THE_SET_UP)}
    done = subprocess.run(
        words,
        cwd=cwd,
        env=env | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (done.returncode != 0) == fails, done.stdout
    return done.stdout


def packaged(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


def needed_by(path):
    return set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", path)))
