#!/bin/bash
# Makes the virtual environment for the tests, the demo and the linters. The usual PyTorch is the
# large CUDA build: set UV_TORCH_BACKEND to cpu, or to auto for ROCm, to get another.
source "$(dirname "$0")/common.sh"
lock python

if [[ ! -x $VENV/bin/uv ]]; then
    scripts/packages.sh python
    say "making $VENV; PyTorch is a download of several gigabytes"
    [[ -x $VENV/bin/pip ]] || python3 -m venv "$VENV"
    quietly "$VENV/bin/python" -m pip install uv
fi
quietly "$VENV/bin/uv" pip install --python "$VENV/bin/python" -r pyproject.toml --all-extras
