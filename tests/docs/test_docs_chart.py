"""The chart shows what the benchmark printed."""

import json
import os
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import pytest

from manual import ROOT


def draw(text):
    command = [sys.executable, ROOT / "scripts/chart.py", "R&D's <GPU>"]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def test_bars_are_as_long_as_the_rates():
    options = ["--backend=host", "--quick", "--json", "--geometry=paged", "--case=link,ram,direct"]
    text = subprocess.check_output([os.environ["KVSTOW_PROGRAM"], "bench", *options], text=True)
    rates = [row["gb_per_s"] for row in json.loads(text) if not row["case"].startswith("link")]
    chart = ElementTree.fromstring(draw(text).stdout)
    widths = [float(bar.get("width")) for bar in chart.findall("{*}rect")]
    assert widths == pytest.approx([rate * max(widths) / max(rates) for rate in rates], abs=0.11)
    assert "R&D's <GPU>" in chart.find("{*}title").text


@pytest.mark.parametrize("text", ["", "[]", "[1]", '[{"verified": false}]'])
def test_other_input_is_refused(text):
    done = draw(text)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("cannot draw")
