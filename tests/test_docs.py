import re

import pytest
from helpers import ROOT

import fairlogic

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    found = [
        re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL) for page in PAGES
    ]
    return [
        pytest.param(block, id=page.stem) for page, own in zip(PAGES, found, strict=True) for block in own
    ]


@pytest.mark.parametrize("block", blocks("fl"))
def test_rule_snippets_parse(block, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert str(fairlogic.parse(block))


@pytest.mark.parametrize("block", blocks("python"))
def test_python_snippets_run(block, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(block, {})
