"""The examples of docs/python.md run, one after the other."""

import re

from child import ROOT


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = ROOT / "docs" / "python.md"
    text, names = manual.read_text(), {}
    examples = list(re.finditer(r"```python\n(.*?)```", text, re.S))
    assert len(examples) >= 4
    for example in examples:
        blank_lines = "\n" * text.count("\n", 0, example.start(1))
        exec(compile(blank_lines + example.group(1), str(manual), "exec"), names)
