"""Results as text for a terminal."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fairlogic.language import syntax as sx
from fairlogic.language.printer import show
from fairlogic.measures.expansion import DEFAULT_CONFIDENCE
from fairlogic.measures.finding_text import figure, interval, notes
from fairlogic.measures.findings import Finding, GroupResult
from fairlogic.results.base import JudgedResult, Result
from fairlogic.results.certificates import RecheckResult
from fairlogic.results.demo import Tour
from fairlogic.results.edited import Edited
from fairlogic.results.explain import ExplainResult
from fairlogic.results.infer import JOINT_NOTICE, InferResult, is_enforced
from fairlogic.results.learn import LearnResult
from fairlogic.results.mine import MineResult
from fairlogic.results.repair import RepairResult
from fairlogic.results.search import SearchResult
from fairlogic.results.verify import VerifyResult

_STYLES = {"pass": "bold green", "done": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
_MOST_ROWS, _MOST_CLAIMS = 50, 10
# Output that is piped is never wrapped.
_UNWRAPPED = 10_000


def print_result(result: Result | Tour | Edited) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED
    if isinstance(result, Tour):
        _print_tour(console, result)
    elif isinstance(result, Edited):
        console.print(result.text, soft_wrap=True, end="")
        print(result.message, file=sys.stderr)
    else:
        _print_result(console, result)


def _print_result(console: Console, result: Result, with_findings: bool = True) -> None:
    if isinstance(result, LearnResult):
        console.print(result.text, soft_wrap=True)
        points = result.figures.get("frontier", [])
        cells = [
            [p["verdict"], str(p["rules"]), *map(figure, [p["accuracy"], *p["values"].values()])]
            for p in points
        ]
        _print_table(
            console, ["frontier", "rules", "accuracy", *(points[0]["values"] if points else ())], cells
        )
    if isinstance(result, MineResult):
        console.print(result.definitions, soft_wrap=True)
    if isinstance(result, SearchResult | VerifyResult | RecheckResult):
        console.print(result.text, soft_wrap=True)
    if isinstance(result, RepairResult):
        _print_table(console, ["held out", *result.standings], result.table)
        console.print("\nretrained: with nothing added; dropped: without the sensitive columns")
    if isinstance(result, ExplainResult):
        costs = [[show(found.rule), f"{found.groundings:,}", f"{found.cost:.6g}"] for found in result.rules]
        _print_table(console, ["rule", "groundings", "cost"], costs)
        console.print("".join(f"\n{atom}" for atom in result.atoms), soft_wrap=True)
    for finding in result.findings if isinstance(result, JudgedResult) and with_findings else ():
        is_aside = isinstance(result, InferResult) and finding.kind != "report" and not is_enforced(finding)
        _print_finding(console, finding, ["reads `label`, so it is only reported"] if is_aside else [])
    if isinstance(result, InferResult) and result.is_joint:
        console.print(JOINT_NOTICE)
        rows = (
            [show(c.group), f"{c.rows:,}", f"{c.gained + c.lost:,}", f"{c.gained:,}", f"{c.lost:,}"]
            for c in result.changed
        )
        _print_table(console, ["group", "rows", "changed", "gained", "lost"], list(rows))
        console.print()
    for evaluation in result.evaluations if isinstance(result, InferResult | LearnResult) else ():
        figures = (
            f"{name} {figure(value)}" for name, value in evaluation.items() if isinstance(value, float)
        )
        heading = f"{evaluation['predicate']} against the truth of {evaluation['atoms']:,} atoms"
        console.print(f"{heading}: {', '.join(figures)}", soft_wrap=True)
    for file in getattr(result, "files", ()):
        console.print(f"wrote {file}", soft_wrap=True)
    if result.inputs_note:
        console.print(result.inputs_note, soft_wrap=True)
    word, _, rest = result.summary.partition(":")
    console.print(Text.assemble((word.upper(), _STYLES[word]), ":", rest), soft_wrap=True)


def _print_finding(console: Console, finding: Finding, remarks: list[str]) -> None:
    word = "report" if finding.kind == "report" else finding.verdict
    badge = "warning" if finding.kind == "prefer" and word != "pass" else word
    span = finding.line.statement.span
    heading = Text.assemble(
        (badge.upper(), _STYLES.get(badge, "bold")), f"  line {span.line}: " if span else "  "
    )
    console.print(heading.append(finding.source), soft_wrap=True)
    if finding.kind == "report":
        _print_report(console, finding)
    else:
        _print_requirement(console, finding)
    all_notes = [*remarks, *notes(finding)]
    for note in all_notes[:_MOST_ROWS]:
        console.print(f"  {note}", soft_wrap=True)
    _print_rest(console, len(all_notes) - _MOST_ROWS)
    console.print()


def _print_requirement(console: Console, finding: Finding) -> None:
    results: Sequence[GroupResult] = finding.results
    if len(results) > _MOST_ROWS:
        results = sorted(
            results, key=lambda result: ("fail", "inconclusive", "pass").index(result.verdict or "pass")
        )
    level = f"{float(finding.line.confidence or DEFAULT_CONFIDENCE) * 100:g}% interval"
    rows: list[list[str | Text]] = [
        [
            _group(r),
            f"{r.rows:,}",
            figure(r.value, finding.line),
            interval(r),
            Text(r.verdict or "", _STYLES[r.verdict or "pass"]),
        ]
        for r in results
    ]
    _print_table(console, ["group", "rows", "value", level, "verdict"], rows)
    short = [result for result in results if result.verdict != "pass"]
    for result in short[:_MOST_CLAIMS]:
        claim = show(result.claim) if result.claim and result.claim != finding.line.statement else ""
        console.print(f"  {claim}  # {result.reason}" if claim else f"  {result.reason}", soft_wrap=True)
    _print_rest(console, len(short) - _MOST_CLAIMS)


def _print_report(console: Console, finding: Finding) -> None:
    width = len(finding.line.measures)
    groups = [finding.results[start : start + width] for start in range(0, len(finding.results), width or 1)]
    rows = [
        [
            _group(first),
            f"{first.size:,}",
            *map(_reported, (first, *rest)),
        ]
        for first, *rest in groups
    ]
    _print_table(
        console, ["group", "rows", *(show(result.measure) for result in finding.results[:width])], rows
    )


def _reported(result: GroupResult) -> str:
    entered = f" of {result.rows:,} rows" if result.rows != result.size and result.value is not None else ""
    return f"{figure(result.value)} {interval(result)}".strip() + entered


def _group(result: GroupResult) -> str:
    return "all rows" if result.group == sx.TRUE else show(result.group)


def _print_table(console: Console, headings: Iterable[str], rows: Sequence[Sequence[str | Text]]) -> None:
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if position else "left", overflow="fold")
    for row in rows[:_MOST_ROWS]:
        table.add_row(*(Text(cell) if isinstance(cell, str) else cell for cell in row))
    console.print(Padding(table, (0, 0, 0, 2), expand=False))
    _print_rest(console, len(rows) - _MOST_ROWS)


def _print_rest(console: Console, hidden: int) -> None:
    if hidden > 0:
        console.print(f"  and {hidden:,} more; --json has them all")


def _print_tour(console: Console, tour: Tour) -> None:
    policy, folder = shlex.quote(str(tour.policy)), tour.policy.parent

    def step(title: str, command: str) -> None:
        console.print(
            Text.assemble("\n", (title, "bold underline"), "\n", (f"$ {command}", "cyan"), "\n"),
            soft_wrap=True,
        )

    step("1. One file holds a rule model and the policy that it must meet", f"cat {policy}")
    console.print(tour.text.rstrip(), soft_wrap=True)
    step("2. Check the rules alone", f"fairlogic check {policy}")
    _print_result(console, tour.before)
    step(
        "3. Solve them under the policy", f"fairlogic infer {policy} --out {shlex.quote(str(folder / 'out'))}"
    )
    _print_result(console, tour.solved, with_findings=tour.after is None)
    if tour.after is not None:
        step(
            "4. Audit the decisions that were written",
            f"fairlogic check {shlex.quote(str(folder / 'audit.fl'))}",
        )
        _print_result(console, tour.after)
    console.print(
        f"\nThe files are in {folder}. Edit {tour.policy.name}, and run these commands again.", soft_wrap=True
    )
