"""Each input's share of each failing gap."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from fairlogic.data.rows import Rows
from fairlogic.evaluation.asking import outcome_of_made_up_rows, why_not_askable
from fairlogic.evaluation.dependence import dependences_in, on_real_rows
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, counted, diagnose
from fairlogic.language.lines import Line
from fairlogic.language.printer import show
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.contrasts import Contrast, contrasts_in
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.measures.disclosure import Tally
from fairlogic.measures.expansion import Case, Expansion
from fairlogic.measures.findings import beyond
from fairlogic.measures.judging import judge
from fairlogic.measures.statistics.shapley import contributions, opposed_turns
from fairlogic.predictors.view.table_view import columns_by_input
from fairlogic.results.proxies import Driver
from fairlogic.runtime.arrays import Floats, Indices
from fairlogic.subgroups.finder import SubgroupFinder

_MOST_WALKS = 20_000
_FEWEST_WALKS = 1000
# The cells that one gap may put to the model, which bounds the time for a model with many inputs.
_MOST_CELLS = 200_000_000
_MOST_GROUPS = 10


def drivers_of(loaded: LoadedPolicy) -> tuple[list[Driver], list[Diagnostic]]:
    """The drivers of each gap that breaks a bound, and a warning for whatever is left unexplained."""
    lines = [line for line in loaded.lines if _is_about_gaps(line)]
    rows = loaded.scored_rows()
    assert isinstance(rows, Rows)
    decision = loaded.decision and on_real_rows(loaded.decision, loaded)
    drivers: list[Driver] = []
    warnings = []
    for expansion in expand_lines(lines, rows, finder=SubgroupFinder(loaded.context)):
        line = expansion.line
        cases = _failing_cases(expansion, loaded)
        if not cases:
            continue
        if why := why_not_askable(loaded):
            return [], [diagnose(Code.NOT_EXPLAINED, f"no gap is explained: {why}")]
        explained = 0
        for case in cases[:_MOST_GROUPS]:
            if not loaded.context.seconds_left:
                break
            loaded.context.progress(f"explaining the gap of {show(case.spelling)}")
            own = [_driver(line, case, contrast, rows, loaded) for contrast in contrasts_in(case, decision)]
            drivers += filter(None, own)
            explained += any(own)
        if explained < len(cases):
            message = (
                f"the drivers of {counted(len(cases) - explained, 'failing group')} are not given "
                f"for: {show(line.statement)}"
            )
            hint = f"they are for gaps in a mean over fixed groups: the worst {_MOST_GROUPS}, as time allows"
            warnings.append(diagnose(Code.NOT_EXPLAINED, message, line.statement.span, hint))
    return drivers, warnings


def _is_about_gaps(line: Line) -> bool:
    is_claim = isinstance(line.statement, st.Require) and not line.is_universal
    reads_model = any(sx.contains(measure, sx.Output) for measure in line.measures)
    return is_claim and reads_model and line.population == "rows" and not dependences_in(line.parts)


def _failing_cases(expansion: Expansion, loaded: LoadedPolicy) -> list[Case]:
    """Those that do not pass, the worst first."""
    results = judge(expansion, loaded.program).results
    missed = [result for result in results if result.verdict != "pass" and result.value is not None]
    missed.sort(key=lambda result: -beyond(result, expansion.line))
    by_group = {case.spelling: case for case in expansion.cases}
    return [by_group[result.group] for result in missed]


def _driver(line: Line, case: Case, contrast: Contrast, rows: Rows, loaded: LoadedPolicy) -> Driver | None:
    """Walks lead from rows of the reference to rows of the group. None if a side has no known row."""
    if sx.contains(sx.And((contrast.group.formula, contrast.reference.formula)), sx.Probable):
        return None
    scorer = loaded.require_scorer("`explain`")
    outcomes = rows.table.evaluate(contrast.outcome).cast(pl.Float64).to_numpy()
    group, reference = _weights_of_sides(contrast, rows, outcomes)
    if not group.any() or not reference.any():
        return None
    gap = float((group - reference) @ np.nan_to_num(outcomes))

    names = list(dict.fromkeys([*scorer.inputs, *sx.columns_read(contrast.outcome)]))
    walks = int(np.clip(_MOST_CELLS // len(names) ** 2, _FEWEST_WALKS, _MOST_WALKS))
    rng = np.random.default_rng(loaded.context.seed)
    drawn = np.concatenate([_drawn(side, outcomes, walks, rng) for side in (reference, group)])
    seeds = scorer.seed_rows(rows.table.at(drawn), names)
    inputs = columns_by_input(seeds)
    starts = np.repeat(np.arange(walks)[:, None], len(inputs), axis=1)
    ask = partial(outcome_of_made_up_rows, scorer, contrast.outcome)
    turns = opposed_turns(walks, len(inputs), rng)
    shares = contributions(ask, seeds, list(inputs.values()), starts, walks + np.arange(walks), turns).mean(
        axis=0
    )
    if shares.any():
        # The drawn rows miss the gap by about one part in `walks`.
        shares += (gap - shares.sum()) * np.abs(shares) / np.abs(shares).sum()
    return Driver(
        statement=line.statement,
        group=case.spelling if case.groups else contrast.group.spelling,
        outcome=_outcome_name(contrast.outcome, loaded),
        rows=contrast.group.spelling,
        reference=contrast.reference.spelling,
        gap=gap,
        fewest_people=min(round(rows.people()[side > 0].sum()) for side in (group, reference)),
        tallies=tuple(Tally(contrast.outcome, side.formula) for side in (contrast.group, contrast.reference)),
        contributions=dict(sorted(zip(inputs, shares.tolist(), strict=True), key=lambda pair: -abs(pair[1]))),
    )


def _weights_of_sides(contrast: Contrast, rows: Rows, outcomes: Floats) -> Iterator[Floats]:
    """Each row's share of the group, and then of the reference."""
    for side in (contrast.group, contrast.reference):
        is_inside = rows.table.evaluate(side.formula).cast(pl.Boolean).fill_null(False).to_numpy()
        weights = rows.weights() * (is_inside & ~np.isnan(outcomes))
        yield weights / (weights.sum() or 1)


def _drawn(shares: Floats, outcomes: Floats, count: int, rng: np.random.Generator) -> Indices:
    """Rows at even steps through the order of their outcomes, so that the mean outcome is kept."""
    members = rng.permutation(np.flatnonzero(shares))
    members = members[np.argsort(outcomes[members], kind="stable")]
    steps = np.searchsorted(np.cumsum(shares[members]), (np.arange(count) + 0.5) / count)
    return rng.permutation(members[steps.clip(max=len(members) - 1)])


def _outcome_name(outcome: sx.Expr, loaded: LoadedPolicy) -> sx.Expr:
    if loaded.decision and outcome == on_real_rows(loaded.decision, loaded):
        return sx.Name("decision")
    return outcome
