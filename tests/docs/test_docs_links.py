"""The manual's links lead to files and headings that exist, and the README leads to every page."""

import re

import pytest

from manual import PAGES, ROOT, prose


def links(page):
    """Within the project, each as a path and an anchor."""
    text = re.sub("`[^`]*`", "", prose(page))
    targets = re.findall(r'(?:\]\(|\bsrc(?:set)?=")([^)"\s]+)', text)
    pairs = [target.partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in pairs]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {path for path, _ in links(readme)} <= {readme}
