"""`search`: inputs whose decision depends on a sensitive attribute."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from fairlogic.commands.options import SearchOptions
from fairlogic.data.inputs import Points, as_formula
from fairlogic.data.output import check_outputs, parts_writer, write_files
from fairlogic.data.rows import Rows
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.dependence import Probe, sensitive_dependence
from fairlogic.individuals.dependence import Dependence, dependence
from fairlogic.individuals.pair_store import PairStore
from fairlogic.individuals.prober import Limits
from fairlogic.individuals.questions import STEADINESS_QUERIES, Question
from fairlogic.individuals.regions import LEAST_CASES, regions
from fairlogic.individuals.searching import METHODS, spread_search
from fairlogic.language.diagnostics import Diagnostic, counted, error, listing, warning
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.measures.findings import Counterexample
from fairlogic.measures.intervals import Rate
from fairlogic.results.base import RowCounts
from fairlogic.results.deferred import Deferred
from fairlogic.results.search import Example, SearchResult
from fairlogic.runtime.arrays import Flags, Floats
from fairlogic.runtime.context import RunContext

_USUAL_QUERIES, _QUERIES_FOR_FINDS = 200_000, 20_000_000
_ROW_QUERIES, _BASELINE_QUERIES = 5_000_000, 40_000
_EXAMPLES, _COMPARED_CELLS = 5, 40_000


@dataclass(frozen=True, eq=False)
class _Measured:
    rate: Rate
    rows: pl.DataFrame
    is_case: Flags
    # For each case, the alternative that shows it.
    others: Points
    queries: int


def search(program: Program, request: Request, options: SearchOptions, out: Path | None) -> SearchResult:
    loaded = bind_lines(load_policy(program, request))
    return searched(loaded, request, options, out)


def searched(
    loaded: LoadedPolicy, request: Request, options: SearchOptions, out: Path | None = None
) -> SearchResult:
    limits, rng = _limits(options, request.context), np.random.default_rng(request.context.seed)
    check_outputs([out] if out else [], request.input_files(loaded.program))
    probe = Probe.of(sensitive_dependence(loaded, options.attributes, options.by), loaded)
    warnings = [*loaded.warnings, *probe.notes, *map(warning, filter(None, [probe.why_vacuous]))]
    never = Rate(0.0, 0.0, 0.0, loaded.rows.table.height)
    result = SearchResult(
        RowCounts.of(loaded.rows), warnings, True, probe.node, options.method, never, replace(never, size=0)
    )
    result = replace(result, inputs=loaded.model_inputs)
    parts: Iterator[pl.DataFrame] = iter([loaded.rows.table.columns(probe.inputs).clear()])
    if probe.attributes:
        question, real = probe.question()
        question.refuse_unsteady_model(
            real if real.height else question.space.frame(question.space.uniform(100, rng))
        )
        uniform = _on_uniform_inputs(question, limits, rng)
        on_rows = _on_real_rows(question, real, loaded.rows, request.context, rng)
        seeds = question.space.nearest(on_rows.rows.head(_COMPARED_CELLS), rng)
        outcome = spread_search(
            question, options.method, seeds, limits, request.context.seed, request.context.workers
        )
        taught = on_rows if on_rows.is_case.sum() >= min(LEAST_CASES, uniform.is_case.sum()) else uniform
        parts = _pair_frames(question, outcome.pairs_found)
        result = replace(
            result,
            warnings=[*warnings, *_caveats(question, outcome.unconfirmed)],
            rate=on_rows.rate,
            baseline=uniform.rate,
            baseline_yield=uniform.is_case.sum() / max(1, uniform.queries),
            found=outcome.pairs_found.count,
            queries=outcome.queries,
            seconds=outcome.seconds,
            is_interrupted=outcome.is_interrupted,
            other_queries=STEADINESS_QUERIES + on_rows.queries + uniform.queries + outcome.verifications,
            regions=regions(
                taught.rows.select(map(taught.rows.get_column, _others(question))), taught.is_case, rng
            ),
            regions_are_of_rows=taught is on_rows,
            examples=_nearest(
                question, np.vstack([_pairs(question, on_rows), outcome.pairs_found.sample(2000)]), seeds
            ),
            made_up=[_example(question, pair, None) for pair in _pairs(question, uniform)],
            _frame=Deferred(
                lambda: loaded.rows.table.source.like_native(
                    pl.concat(_pair_frames(question, outcome.pairs_found))
                )
            ),
        )
    if out:
        write_files({out: parts_writer(parts, out)})
    return replace(result, files=[out] if out else [])


def rate_on_rows(probe: Probe) -> Rate:
    rows = probe.loaded.rows
    if not probe.attributes:
        return Rate(0.0, 0.0, 0.0, rows.table.height)
    return _on_real_rows(
        *probe.question(only_attributes=True), rows, RunContext(), np.random.default_rng(0)
    ).rate


def is_rate_exact(probe: Probe) -> bool:
    """Whether the rate on real rows is of all of them. A question that costs too much is put to some."""
    if not probe.attributes:
        return True
    question, real = probe.question(only_attributes=True)
    return real.height <= _most_rows(question)


def _most_rows(question: Question) -> int:
    return _ROW_QUERIES // len(question.alternatives.points)


def _limits(options: SearchOptions, context: RunContext) -> Limits:
    if options.method not in METHODS:
        raise error(f"unknown method `{options.method}`", hint=f"choose one of {listing(METHODS)}")
    if any(limit is not None and limit < 1 for limit in (options.queries, options.finds)):
        raise error("`queries` and `finds` are at least 1")
    usual = math.inf if context.is_timed else _QUERIES_FOR_FINDS if options.finds else _USUAL_QUERIES
    return Limits(options.queries or usual, options.finds or math.inf, context)


def _others(question: Question) -> list[str]:
    return [name for name in question.space.names if name not in question.attributes]


def _measured(
    question: Question,
    rows: pl.DataFrame,
    weights: Floats | None,
    context: RunContext,
    counts_people: bool = True,
) -> _Measured:
    """In growing parts, so that a slow model leaves most of the time for the search."""
    parts, done, left = list[Dependence](), 0, context.seconds_left
    while not parts or (done < rows.height and context.seconds_left >= 0.8 * left):
        part = rows.slice(done, max(500, done) if context.is_timed else rows.height)
        parts.append(dependence(question, part, context.untimed()))
        done += part.height
    witness, is_known = (
        np.concatenate([getattr(part, key) for part in parts]) for key in ("witness", "is_known")
    )
    mass = (np.ones(done) if weights is None else weights[:done]) * is_known
    if counts_people:
        rate = Rate.of(float(mass @ (witness >= 0)), float(mass.sum()))
    else:
        rate = Rate.weighted(witness >= 0, mass)
    others = question.alternatives.points[witness[witness >= 0]]
    known = rows.head(done).filter(pl.Series(is_known))
    return _Measured(rate, known, (witness >= 0)[is_known], others, sum(part.queries for part in parts))


def _on_real_rows(
    question: Question, real: pl.DataFrame, rows: Rows, context: RunContext, rng: np.random.Generator
) -> _Measured:
    order = rng.permutation(real.height)[: _most_rows(question)]
    counts_people = rows.weighting is None or rows.weighting.counts_people
    return _measured(question, real[order], rows.weights()[order], context, counts_people)


def _on_uniform_inputs(question: Question, limits: Limits, rng: np.random.Generator) -> _Measured:
    space, alternatives = question.space, len(question.alternatives.points)
    count = max(200, int(min(_BASELINE_QUERIES, limits.queries / 5)) // alternatives)
    if space.size() * alternatives > 5 * _BASELINE_QUERIES:
        return _measured(question, space.frame(space.uniform(count, rng)), None, limits.context)
    points = rng.permutation(space.every_input())
    found = _measured(question, space.frame(points), None, RunContext())
    return replace(found, rate=replace(found.rate, low=found.rate.value or 0, high=found.rate.value or 0))


def _caveats(question: Question, unconfirmed: int) -> Iterator[Diagnostic]:
    if question.alternatives.doubt:
        yield warning(f"{question.alternatives.doubt}, so the rates may be higher")
    if unconfirmed:
        yield warning(f"left out {counted(unconfirmed, 'pair')} that did not recur when asked again")


def _pairs(question: Question, measured: _Measured) -> Points:
    """The first few cases that lie in the domain."""
    space, cases = question.space, measured.rows.filter(pl.Series(measured.is_case)).head(20 * _EXAMPLES)
    points = space.coded(cases)
    is_inside = ((points >= space.low) & (points <= space.high)).all(axis=1)
    pairs = np.hstack([points, measured.others[: len(points)]])[is_inside]
    return pairs[space.allows(points[is_inside])][:_EXAMPLES]


def _nearest(question: Question, pairs: Points, real: Points) -> list[Example]:
    """By the mean distance over the other columns, each from 0 to 1. The sample of real rows is bounded."""
    space, columns = question.space, question.space.positions(_others(question))
    distances, real = np.zeros((len(pairs), min(len(real), 1000)), np.float32), real[:1000]
    for column in columns:
        gaps = np.abs(pairs[:, column, None].astype(np.float32) - real[:, column].astype(np.float32))
        distances += gaps > 0 if space.is_category[column] else gaps / (space.width[column] or 1)
    nearest = distances.min(axis=1, initial=np.inf) / max(1, len(columns))
    _, distinct = np.unique(pairs[:, columns], axis=0, return_index=True)
    chosen = sorted(distinct.tolist(), key=lambda index: (nearest[index], index))[:_EXAMPLES]
    return [
        _example(question, pairs[index], float(nearest[index]) if len(real) else None) for index in chosen
    ]


def _example(question: Question, pair: Points, distance: float | None) -> Example:
    width, frame = len(question.space.names), question.space.frame
    own, other = frame(pair[None, :width]), frame(pair[None, width:], question.columns)
    return Example(Counterexample(*(as_formula(row.row(0, named=True)) for row in (own, other))), distance)


def _pair_frames(question: Question, pairs_found: PairStore) -> Iterator[pl.DataFrame]:
    space, width = question.space, len(question.space.names)
    names = {name: f"{name}_other" for name in question.attributes}
    while set(names.values()) & set(space.names):
        names = {name: f"{other}_" for name, other in names.items()}
    for pairs in pairs_found.chunks():
        yield space.frame(pairs[:, :width]).hstack(
            space.frame(pairs[:, width:], question.columns).rename(names)
        )
