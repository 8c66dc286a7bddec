"""Runs each page's snippets in order, in a copy of the examples, and compares the output that it shows."""

import json
import re
import runpy
import shutil
from contextlib import chdir
from functools import partial
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, run_shell_lines, skip_without_model_hub

from fairlogic.individuals import frontier

ROUNDS = frontier._ROUNDS
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


def blocks(page):
    """Those in `fairlogic` are parts of a rule file, which do not run by themselves."""
    found = re.findall(r"```(\w*)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    return [(language, block) for language, block in found if language != "fairlogic"]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = shutil.copytree(ROOT / "examples", tmp_path_factory.mktemp("clone") / "examples")
    with chdir(folder / "model"):
        runpy.run_path("train.py")
    return folder


def run_rules(block, cli, page):
    """A snippet passes, unless a comment in it says what it exits with, or the page learns from it."""
    named = re.match(r"# (\S+\.fl)\n", block)
    path = Path(named[1] if named else "snippet.fl")
    path.write_text(block, encoding="utf-8")
    if f"\nfairlogic learn {path} " in page.read_text(encoding="utf-8"):
        return
    learning = ["learn", "--out", "learned.fl", "--evaluations", 20]
    run = cli(*(learning if "\nlearn " in block else ["check"]), path)
    skip_without_model_hub(run)
    stated = re.search(r"(?m)^# .* exits (\d)", block)
    assert run.status == (int(stated[1]) if stated else 0), f"{block}\n{run.out}{run.err}"


def run_recipe(block, cli):
    recipe = yaml.safe_load(block)
    own = {hook["id"]: hook for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
    hooks = [{**own[hook["id"]], **hook} for repo in recipe.get("repos", []) for hook in repo["hooks"]]
    steps = [step for job in recipe.get("jobs", {}).values() for step in job["steps"]]
    if uses := [step for step in steps if "fairlogic" in step.get("uses", "")]:
        assert uses[0]["with"].keys() <= yaml.safe_load((ROOT / "action.yml").read_text())["inputs"].keys()
        return
    lines = [" ".join([hook["entry"], *hook.get("args", ["first.fl"])]) for hook in hooks]
    statuses = [cli(*line.split()[1:]).status for line in lines if line.startswith("fairlogic")]
    assert statuses == [0, 1]


def not_printed(shown, printed):
    """The first shown line that was not printed in its turn. `…` stands for any text, or for any lines."""
    lines = iter(printed.splitlines())
    for line in shown.splitlines():
        pattern = ".*".join(map(re.escape, line.rstrip().split("…")))
        if line.strip("… ") and not any(re.fullmatch(pattern, real.rstrip()) for real in lines):
            return line
    return None


def test_shown_output_must_have_the_real_lines_in_their_order():
    printed = "a 0.5\nb in 3 s\nc"
    assert not_printed("a 0.5\n…\nb in … s\n", printed) is None
    assert not_printed("a 0.6", printed) == "a 0.6"
    assert not_printed("c\na 0.5", printed) == "a 0.5"


def as_case(page):
    return pytest.param(page, id=page.stem, marks=[pytest.mark.long] if page.stem == "repair" else [])


@pytest.mark.parametrize("page", list(map(as_case, filter(blocks, PAGES))))
def test_snippets(page, examples, files, cli, monkeypatch):
    """A block of `text` is the output of the commands just before it."""
    shutil.copytree(examples, files({}) / "examples")
    if page.stem == "individuals":
        # It shows what the usual search finds.
        monkeypatch.setattr(frontier, "_ROUNDS", ROUNDS)
    runners = {"fl": partial(run_rules, page=page), "sh": run_shell_lines, "yaml": run_recipe}
    printed = ""
    outdated = []
    for language, block in blocks(page):
        if page.stem == "lending":
            # It shows no paired interval, so the fewest resamples will do.
            block = block.replace("fairlogic compare", "fairlogic compare --seconds 0")
        if language == "python":
            exec(block, {})
        elif language == "json":
            json.loads(block)
        elif language != "text":
            printed = runners[language](block, cli) or ""
        elif line := not_printed(block, printed):
            outdated.append(f"{page.name} shows\n{line}\nbut the output is\n{printed}")
    assert not outdated, "\n".join(outdated)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists()
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8")) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
