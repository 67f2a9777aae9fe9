"""The Python examples of each page run as written, in order."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def _examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(_examples, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in _examples(page):
        exec(compile(example, page.name, "exec"), names)


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_papers_features_are_where_the_page_says():
    paths = re.findall(r"\| `([\w/.]+)` \|$", (ROOT / "docs/papers.md").read_text(), re.MULTILINE)
    assert len(paths) > 20
    assert [path for path in paths if not (ROOT / "src/warpband" / path).exists()] == []
