#!/usr/bin/env python3
"""Draws the README's chart: kvstow bench --state FILE --json | scripts/chart.py GPU > chart.svg"""

import argparse
import json
import sys
from collections.abc import Iterator
from html import escape
from statistics import median

GEOMETRIES = {
    "hybrid": "Hybrid model",
    "heads": "A tensor a layer",
    "paged": "32 KiB pages",
    "small-pages": "2 KiB pages",
}
METHODS = {
    "ram": "kvstow",
    "batch": "batch call, pinned",
    "per-page": "a copy a piece, pinned",
    "direct": "one copy, unpinned",
}
PANELS = {"park": "Park", "resume": "Resume"}

# The background stays clear, and the colours can be read on both white and near-black.
INK, ACCENT = "#727d89", "#1f7ae0"
WIDTH, TOP, ROW, GAP = 860, 84, 19, 14
LEFT, PANEL, BAR = 300, 285, 225

Rates = dict[tuple[str, str], float]


def read_rates(text: str) -> Rates:
    rows = json.loads(text)
    if not all(row["verified"] for row in rows):
        raise ValueError("a row failed verification")
    return {(row["geometry"], row["case"]): row["gb_per_s"] for row in rows if row["gb_per_s"]}


def label(x: float, y: float, text: str, style: str = "", colour: str = INK) -> str:
    return f'<text x="{x:.1f}" y="{y}" fill="{colour}" {style}>{escape(text)}</text>'


def method_row(rates: Rates, geometry: str, method: str, y: int, scale: float) -> Iterator[str]:
    ours = method == "ram"
    colour, weight = (ACCENT, 'font-weight="bold"') if ours else (INK, "")
    yield label(LEFT - 10, y + 12, METHODS[method], f'text-anchor="end" {weight}', colour)
    for panel, step in enumerate(PANELS):
        x, rate = LEFT + panel * PANEL, rates[geometry, f"{method}-{step}"]
        size = f'width="{rate * scale:.1f}" height="{ROW - 5}"'
        yield f'<rect x="{x}" y="{y}" {size} fill="{colour}" opacity="{1 if ours else 0.55}"/>'
        yield label(x + BAR + 36, y + 12, f"{rate:.1f}", f'text-anchor="end" {weight}', colour)


def panel_heads(rates: Rates, bottom: int, scale: float) -> Iterator[str]:
    for panel, (step, title) in enumerate(PANELS.items()):
        x = LEFT + panel * PANEL
        yield label(x, TOP - 28, title, 'font-weight="bold" font-size="14"')
        if links := [rate for (_, case), rate in rates.items() if case == f"link-{step}"]:
            end = x + median(links) * scale
            yield f'<path d="M{end:.1f} {TOP - 20}V{bottom}" stroke="{INK}" stroke-dasharray="3"/>'
            yield label(end - 5, TOP - 10, f"the link: {median(links):.1f}", 'text-anchor="end"')


def draw(rates: Rates, machine: str) -> str:
    geometries = [name for name in GEOMETRIES if (name, "ram-park") in rates]
    if not geometries:
        raise ValueError("it has no rows of the case `ram`")
    shown = {f"{method}-{step}" for method in [*METHODS, "link"] for step in PANELS}
    scale = BAR / max(rate for (_, case), rate in rates.items() if case in shown)
    title = f"GB/s between {machine} and RAM; higher is better"
    parts, y = [label(8, 22, title, 'font-weight="bold" font-size="15"')], TOP
    for geometry in geometries:
        parts.append(label(8, y + 12, GEOMETRIES[geometry], 'font-weight="bold"'))
        for method in METHODS:
            if (geometry, f"{method}-park") in rates:
                parts += method_row(rates, geometry, method, y, scale)
                y += ROW
        y += GAP
    parts += panel_heads(rates, y - GAP, scale)
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
        f'viewBox="0 0 {WIDTH} {y}" role="img" font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f"<title>{escape(title)}</title>", *parts, "</svg>"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("machine", help="the device, for the title")
    machine = parser.parse_args().machine
    try:
        print(draw(read_rates(sys.stdin.read()), machine))
    except (ValueError, KeyError, TypeError) as error:
        sys.exit(f"cannot draw this as the output of `kvstow bench --json`: {error}")
