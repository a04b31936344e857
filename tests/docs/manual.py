"""The manual's pages, and their code blocks."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)


@dataclass
class Block:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks(*languages):
    """Of those languages, or of all."""
    for page in PAGES:
        text = page.read_text()
        for found in FENCED.finditer(text):
            if not languages or found[1] in languages:
                line = text.count("\n", 0, found.start(2)) + 1
                yield Block(page, line, found[1], textwrap.dedent(found[2]))


def prose(page):
    return FENCED.sub("", page.read_text())
