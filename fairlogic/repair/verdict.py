"""Why a model that passes on the judging rows may still not be said to pass."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import Any

from fairlogic.auditing.checking import checked
from fairlogic.evaluation.dependence import Probe, dependences_in
from fairlogic.evaluation.requirements import judge_lines
from fairlogic.language import statements as st
from fairlogic.language.diagnostics import Diagnostic, counted
from fairlogic.language.lines import Line
from fairlogic.language.printer import show
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.finding_text import worst_figure
from fairlogic.repair.task import RepairTask
from fairlogic.results.repair import Objection
from fairlogic.runtime.arrays import Flags

# One end of a 90% interval misses once in twenty.
_CONFIDENCE = Fraction(90, 100)


def objections_to(
    model: Any, task: RepairTask, unbiased: Flags | None, hidden: Collection[str]
) -> tuple[list[Objection], list[Diagnostic]]:
    """What `check` finds on all the rows, or each line that holds too narrowly; and the doubts of `check`.

    The room is measured on the `unbiased` rows, which the model treats as it would new ones; None is all.
    The model is known not to read the `hidden` inputs.
    """
    whole = task.under(model, None)
    result = checked(whole, whole.lines)
    objections = [
        Objection(
            verdict=finding.verdict,
            line=finding.source,
            reason=f"on all {counted(whole.rows.table.height, 'row')}, `check` gives {worst_figure(finding)}",
        )
        for finding in result.findings
        if finding.kind == "require" and finding.verdict != "pass"
    ]
    if not objections:
        objections += _narrow_passes(whole if unbiased is None else task.under(model, unbiased))
        objections += _unproved(whole, hidden)
    return objections, result.doubts


def _requirements(loaded: LoadedPolicy) -> list[Line]:
    return [line for line in loaded.lines if isinstance(line.statement, st.Require) and line.penalty is None]


def _narrow_passes(loaded: LoadedPolicy) -> Iterator[Objection]:
    pairs = [
        (line, strict)
        for line in _requirements(loaded)
        if (strict := line.with_room(_CONFIDENCE)) is not line
    ]
    findings, _ = judge_lines([strict for _, strict in pairs], loaded, loaded.rows)
    for (line, _), finding in zip(pairs, findings, strict=True):
        if finding.verdict != "pass":
            reason = (
                "it holds on these rows, but too narrowly to count on for new ones; more rows would settle it"
            )
            yield Objection(verdict="inconclusive", line=show(line.statement), reason=reason)


def _unproved(loaded: LoadedPolicy, hidden: Collection[str]) -> Iterator[Objection]:
    """No number of rows shows that a claim such as `!depends_on(sex)` holds in every new one."""
    for line in _requirements(loaded):
        probes = [Probe.of(node, loaded) for node in dependences_in(line.parts)]
        read = {name for probe in probes for name in (*probe.attributes, *probe.recoded)}
        # An attribute that the model takes only through its recodings is hidden with them.
        read -= {tie.attribute for probe in probes for tie in probe.ties.recodings} - {*loaded.model_inputs}
        if line.is_universal and line.population == "rows" and read - set(hidden):
            reason = (
                "it holds in these rows, but the model still reads the attribute, so a new row may break it"
            )
            yield Objection(verdict="inconclusive", line=show(line.statement), reason=reason)
