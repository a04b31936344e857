"""Runs Python code in a new process that finds the package and these tests' helpers."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import kvstow

ROOT = Path(__file__).resolve().parents[2]
PATH = os.pathsep.join([str(Path(kvstow.__file__).parents[1]), str(Path(__file__).parent)])
# Without bytecode, each process would spend seconds compiling torch and transformers.
ENVIRONMENT = {"PYTHONPATH": PATH, "PYTHONDONTWRITEBYTECODE": "", "OMP_NUM_THREADS": "1"}


def run(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | ENVIRONMENT | environment,
        capture_output=True,
        text=True,
        timeout=500,
    )


def output_of(code, *arguments):
    """What the code prints. It must end well, with nothing on standard error."""
    finished = run("-c", textwrap.dedent(code), *arguments)
    assert (finished.returncode, finished.stderr) == (0, ""), finished.stderr
    return finished.stdout
