"""A learned model as a complete rule file, with what was measured of it in comments."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from fairlogic.commands.learn.training_tasks import TrainingTask
from fairlogic.commands.learn.validation import Candidate
from fairlogic.language import statements as st
from fairlogic.language.diagnostics import counted
from fairlogic.language.printer import comment, show, show_all
from fairlogic.language.program import Program
from fairlogic.loading.program_files import portable_statements
from fairlogic.loading.request import Request
from fairlogic.measures.finding_text import figure
from fairlogic.measures.findings import worst_result

_FAILING = "no rule list was found that meets the policy, and this is the nearest"


def headline(candidate: Candidate, task: TrainingTask) -> str:
    """One line on the model's size and how well it predicts."""
    names = ("accuracy", "auc") if task.held_out.is_binary else ("mse",)
    figures = ", ".join(f"{name} {figure(candidate.figures[name])}" for name in names)
    rows = counted(len(task.held_out.values), "held-out row" if task.is_split else "training row")
    summary = f"{counted(len(candidate.rules), 'rule')}; on {rows}: {figures}"
    return f"{_FAILING}: {summary}" if candidate.verdict == "fail" else summary


def learned_text(
    program: Program,
    request: Request,
    out: Path | None,
    candidate: Candidate,
    task: TrainingTask,
    joint: bool,
    tried: int,
) -> str:
    """The rule file: measurements as comments, then the policy and the learned rules."""
    notes = [f"{'FAILING: ' if candidate.verdict == 'fail' else 'Learned: '}{headline(candidate, task)}."]
    for finding in (found for found in candidate.findings if found.kind != "report"):
        results = [worst_result(finding)[1]] if finding.results else []
        worst = "".join(
            f"{show(r.measure)} is {figure(r.value, finding.line)} at worst, for {show(r.group)}"
            for r in results
        )
        word = finding.verdict if finding.kind == "require" else "prefer"
        notes.append(f"{word}: {(worst or finding.source).removesuffix(' at worst, for true')}")
    if "rows_judged" in candidate.figures:
        notes.append("Those lines were judged on all rows, where they fall short.")
    if tried > 1 and task.is_split:
        notes.append(
            f"{tried} rule lists were tried on the held-out rows, so these figures flatter it a little."
        )
    if candidate.is_constant:
        notes.append("These rules are constant: every row gets the same decision.")
    if joint:
        notes.append("The requirements are met by `infer`, not by the rules alone.")

    kept = tuple(found for found in program.statements if not (isinstance(found, st.Rule) and found.weight))
    policy = portable_statements(replace(program, statements=kept), request, out.parent if out else Path())
    unit = "grounding" if program.predicates else "row"
    rules = "".join(f"{show(rule)}  # {counted(support, unit)}\n" for rule, support in candidate.rules)
    heading = comment("\n".join(notes))
    return (
        f"{heading}\n{rules}" if out and out.suffix == ".psl" else f"{heading}\n{show_all(policy)}\n{rules}"
    )
