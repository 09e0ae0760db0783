"""The README's example runs, and no page links to a file that is not there."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_example_of_the_readme_needs_no_server_and_then_moves_to_one(server, monkeypatch):
    monkeypatch.setenv("PATH", "")
    page, names = (ROOT / "README.md").read_text(), {}
    embedded, sidecar = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    exec(embedded, names)
    x, q, y = names["x"], names["q"], names["y"]
    assert (q.data.nbytes * 4, q.report.lane) == (x.nbytes, "embedded")
    assert (abs(x - y).max(axis=1) <= q.scale * 0.5001).all()

    exec(re.sub('unix:[^"]+', server.unix_address, sidecar), names)
    names["client"].close()
    assert (names["q"].report.lane, names["q"].to_bytes()) == ("shared", q.to_bytes())


def test_the_whole_package_asks_for_what_the_client_alone_does():
    whole, client = (
        re.search(r"^requires-python.*?^spark[^\n]*", path.read_text(), re.M | re.S)[0]
        for path in (ROOT / "pyproject.toml", ROOT / "client/python/pyproject.toml")
    )
    assert whole == client


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_development_page_lists_every_lane():
    page = (ROOT / "docs/development.md").read_text()
    table = page.partition("## Lanes")[2].partition("\n## ")[0]
    listed = re.findall(r"^\| `([\w-]+)", table, re.M)
    assert sorted(listed) == sorted(lane.stem for lane in ROOT.glob("tools/lanes/*.sh"))
