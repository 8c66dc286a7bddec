"""Writes the manual's reference pages from the code. With --check, it exits 1 if one is out of date."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import fairlogic
from fairlogic.cli.main import METHODS, app
from fairlogic.language.codes import Code, Grade

ROOT = Path(__file__).parent.parent
# The page that explains each command.
GUIDES = {
    "check": "checking.md",
    "report": "checking.md",
    "test": "testing.md",
    "predict": "explain.md#reasons-for-a-refusal",
    "infer": "inference.md",
    "explain": "explain.md",
    "compare": "compare.md",
    "learn": "learning.md",
    "export": "learning.md#points-cards-sql-python-and-pmml",
    "mine": "subgroups.md",
    "search": "individuals.md",
    "repair": "repair.md",
    "verify": "verification.md",
    "certify": "certificates.md",
    "recheck": "certificates.md",
    "ll144": "policies.md#nyc-local-law-144",
    "init": "tools.md",
    "fmt": "tools.md",
    "lsp": "tools.md",
    "demo": "tutorial.md",
}
# The members of a result that are public, where it has them.
RESULT_MEMBERS = (
    "verdict",
    "exit_status",
    "rows",
    "doubts",
    "to_dict",
    "to_frame",
    "assert_passed",
    "frame",
    "atoms",
    "model",
    "unprotected",
)
GRADES = {
    Grade.ERROR: ("Errors", "An error stops the run, with the exit status 2."),
    Grade.DOUBT: ("Doubts", "A [doubt](doubts.md) stops the run or makes it inconclusive. It never passes."),
    Grade.NOTE: ("Notes", "A note is printed as a warning. It cannot change a verdict."),
}


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table in Markdown."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def commands() -> Iterator[str]:
    """The blocks of the page on commands."""
    every = app.commands
    yield "# Commands"
    yield "[Results](results.md) has the exit statuses, and what `--json` prints."
    yield table(
        ["Command", "What it does"], ([f"[`{name}`](#{name})", own.help] for name, own in every.items())
    )
    for name, command in every.items():
        shown = [own for own in command.params if not getattr(own, "hidden", False)]
        needed = (_spelling(own) for own in shown if own.required or not own.opts[0].startswith("-"))
        yield f"## {name}"
        yield f"`fairlogic {' '.join([name, *needed])}`"
        yield f"{command.help} [Read more]({GUIDES[name]})."
        if shown:
            rows = ([f"`{_spelling(own)}`", own.help, _default(own)] for own in shown)
            yield table(["Argument or flag", "Meaning", "Default"], rows)


def _spelling(parameter: Any) -> str:
    if not parameter.opts[0].startswith("-"):
        name = parameter.name.upper() + ("…" if parameter.nargs != 1 else "")
        return name if parameter.required else f"[{name}]"
    if parameter.is_flag:
        return ", ".join([*parameter.opts, *parameter.secondary_opts])
    is_number = isinstance(parameter.default, int | float)
    return f"{parameter.opts[-1]} {'N' if is_number else '…'}"


def _default(parameter: Any) -> str:
    if parameter.required:
        return "Required"
    default = parameter.to_info_dict()["default"]
    return "" if default is None or isinstance(default, bool) else f"`{default}`"


def api() -> Iterator[str]:
    """The blocks of the page on the Python API."""
    yield "# The Python API"
    yield inspect.getdoc(fairlogic)
    results = [name for name in fairlogic.__all__ if name.endswith("Result") and name != "Result"]
    functions = ["load", "parse", "recheck"]
    classes = [name for name in fairlogic.__all__ if name not in (*results, *functions, "Policy", "Result")]
    for name in functions:
        yield from _function(f"## {name}", f"fairlogic.{name}", getattr(fairlogic, name))
    for name in ("Policy", *classes, "Result", *results):
        kind = getattr(fairlogic, name)
        yield f"## {name}"
        if name == "FairRuleClassifier":
            yield f"`fairlogic.{name}{_parameters(kind)}`"
        yield inspect.getdoc(kind)
        for member, value in vars(kind).items():
            is_public = member in RESULT_MEMBERS if name.endswith("Result") else not member.startswith("_")
            is_inherited = name != "Result" and hasattr(fairlogic.Result, member)
            if not is_public or is_inherited or name.endswith("Error"):
                continue
            if isinstance(value, property):
                yield from (f"### {name}.{member}", inspect.getdoc(value))
            elif inspect.isfunction(value):
                yield from _function(f"### {name}.{member}", member, value)


def _function(heading: str, name: str, function: Callable[..., Any]) -> Iterator[str]:
    returned = inspect.signature(function).return_annotation
    yield heading
    yield f"`{name}{_parameters(function)} -> {returned}`"
    yield inspect.getdoc(function)
    if name in METHODS:
        yield f"The command is [`fairlogic {name}`](commands.md#{name})."


def _parameters(function: Callable[..., Any]) -> str:
    every = inspect.signature(function).parameters.values()
    return str(inspect.Signature([own.replace(annotation=own.empty) for own in every if own.name != "self"]))


def ready_policies() -> Iterator[str]:
    """The blocks of the page with the text of each ready policy."""
    yield "# The ready policies in full"
    yield '`use "name"` takes one of these files in. [Ready policies](policies.md) says how to use them.'
    paths = sorted((ROOT / "models").glob("*.fl"), key=lambda path: (path.stem == "metrics", path.stem))
    for path in paths:
        text = path.read_text(encoding="utf-8")
        if not re.search(r"(?m)^data ", text):
            yield f"## {path.stem}"
            yield f"```fairlogic\n{text}```"


def codes() -> Iterator[str]:
    """The blocks of the page on diagnostic codes."""
    yield "# Diagnostic codes"
    yield "Each error, doubt and warning in the [JSON](results.md#json) has one of these as its `code`."
    for grade, (heading, meaning) in GRADES.items():
        yield from (f"## {heading}", meaning)
        yield table(
            ["Code", "Meaning"], sorted([f"`{code}`", code.meaning] for code in Code if code.grade is grade)
        )


def pages() -> dict[Path, str]:
    """The text of each page."""
    blocks = {"commands": commands(), "api": api(), "policy-texts": ready_policies(), "codes": codes()}
    notice = "<!-- `make reference` writes this page from the code. -->"
    return {ROOT / "docs" / f"{name}.md": "\n\n".join([*own, notice]) + "\n" for name, own in blocks.items()}


if __name__ == "__main__":
    stale = {
        path: text for path, text in pages().items() if not path.exists() or path.read_text("utf-8") != text
    }
    if "--check" in sys.argv and stale:
        sys.exit(
            f"run `make reference`, since these are out of date: {', '.join(path.name for path in stale)}"
        )
    for path, text in stale.items():
        path.write_text(text, encoding="utf-8")
