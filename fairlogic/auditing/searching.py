"""Searches for inputs whose decision depends on a sensitive attribute, and measures how common they are."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from fairlogic.data.inputs import Points, as_formula
from fairlogic.data.rows import Rows
from fairlogic.evaluation.dependence import Probe, sensitive_dependence
from fairlogic.individuals.dependence import Dependence, dependence
from fairlogic.individuals.pair_store import PairStore
from fairlogic.individuals.prober import SearchLimits, Tuning
from fairlogic.individuals.questions import DETERMINISM_QUERIES, Question
from fairlogic.individuals.regions import LEAST_CASES, regions, regions_reached
from fairlogic.individuals.searching import METHODS, spread_search
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, counted, diagnose, error, listing
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.request import unused
from fairlogic.loading.scorers import ModelScorer
from fairlogic.measures.findings import Counterexample
from fairlogic.measures.intervals.simultaneous import Rate
from fairlogic.options import SearchOptions, as_list
from fairlogic.results.base import Deferred, RowCounts
from fairlogic.results.search import Example, SearchResult
from fairlogic.runtime.arrays import Flags, Floats
from fairlogic.runtime.context import RunContext

_USUAL_QUERIES = 200_000
_QUERIES_FOR_FINDS = 20_000_000
_ROW_QUERIES = 5_000_000
_BASELINE_QUERIES = 40_000
_EXAMPLES = 5
_COMPARED_CELLS = 40_000


@dataclass(frozen=True, eq=False)
class _Measured:
    """The rate of dependence on some rows. `rows` are those where it is known."""

    rate: Rate
    rows: pl.DataFrame
    is_case: Flags
    # For each case, the alternative that shows it.
    others: Points
    queries: int


def searched(
    loaded: LoadedPolicy, context: RunContext, options: SearchOptions
) -> tuple[SearchResult, Iterator[pl.DataFrame]]:
    """Search the model of a loaded policy. Return the result, and every find in parts."""
    limits = _limits(options, context)
    rng = np.random.default_rng(context.seed)
    probe = Probe.of(sensitive_dependence(loaded, as_list(options.attributes), options.by), loaded)
    warnings = [*loaded.warnings, *probe.notes]
    tuning, unused_settings = _tuning(options)
    warnings += unused_settings
    if probe.doubt:
        warnings.append(diagnose(Code.PARTIAL_SEARCH, probe.doubt))
    never = Rate(value=0.0, low=0.0, high=0.0, size=loaded.rows.table.height)
    result = SearchResult(
        counts=RowCounts.of(loaded.rows),
        warnings=warnings,
        converged=True,
        question=probe.node,
        method=options.method,
        rate=never,
        baseline=replace(never, size=0),
        revealing=loaded.revealing_values(sx.columns_read(probe.node)),
        inputs=loaded.model_inputs,
    )
    parts: Iterator[pl.DataFrame] = iter([loaded.rows.table.columns(probe.inputs).clear()])
    if probe.attributes:
        result, parts = _with_finds(result, probe, limits, tuning, rng)
    if isinstance(loaded.scorer, ModelScorer):
        # Workers count their own rows, which are among the queries.
        sent = loaded.scorer.model.predictor.rows_sent
        result = replace(result, other_queries=max(result.other_queries, sent - result.queries))
    return result, parts


def _with_finds(
    empty: SearchResult, probe: Probe, limits: SearchLimits, tuning: Tuning, rng: np.random.Generator
) -> tuple[SearchResult, Iterator[pl.DataFrame]]:
    """Measure the rates and run the search. Return the filled result, and the finds in parts."""
    context = limits.context
    rows = probe.loaded.rows
    question, real = probe.question()
    space = question.space
    question.refuse_random_model(real if real.height else space.frame(space.uniform(100, rng)))
    uniform = _on_uniform_inputs(question, limits, rng)
    on_rows = _on_real_rows(question, real, rows, context, rng)
    seeds = space.nearest(on_rows.rows.head(_COMPARED_CELLS), rng)
    outcome = spread_search(question, empty.method, seeds, limits, context.seed, context.workers, tuning)

    has_enough_real_cases = on_rows.is_case.sum() >= min(LEAST_CASES, uniform.is_case.sum())
    training = on_rows if has_enough_real_cases else uniform
    features = training.rows.select(map(training.rows.get_column, _others(question)))
    candidates = np.vstack([_pairs(question, on_rows), outcome.pairs_found.sample(2000)])
    pair_frames = partial(_pair_frames, question, outcome.pairs_found)
    result = replace(
        empty,
        warnings=[*empty.warnings, *_caveats(question, outcome.unconfirmed)],
        rate=on_rows.rate,
        baseline=uniform.rate,
        baseline_yield=uniform.is_case.sum() / max(1, uniform.queries),
        regions_reached=regions_reached(question, outcome.pairs_found.chunks()),
        baseline_regions=regions_reached(
            question, [space.coded(uniform.rows.filter(pl.Series(uniform.is_case)))]
        ),
        baseline_queries=uniform.queries,
        found=outcome.pairs_found.count,
        queries=outcome.queries,
        seconds=outcome.seconds,
        is_interrupted=outcome.is_interrupted,
        other_queries=DETERMINISM_QUERIES + on_rows.queries + uniform.queries + outcome.verifications,
        regions=regions(features, training.is_case, rng),
        regions_are_of_rows=training is on_rows,
        examples=_nearest(question, candidates, seeds),
        made_up=[_example(question, pair, None) for pair in _pairs(question, uniform)],
        _frame=Deferred(lambda: rows.table.source.like_native(pl.concat(pair_frames()))),
    )
    return result, pair_frames()


def rate_on_rows(probe: Probe) -> Rate:
    """The share of real rows whose decision depends on the probe's attributes."""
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


def _limits(options: SearchOptions, context: RunContext) -> SearchLimits:
    if options.method not in METHODS:
        raise error(f"unknown method `{options.method}`", hint=f"choose one of {listing(METHODS)}")
    if context.is_timed:
        usual_queries = math.inf
    elif options.finds:
        usual_queries = _QUERIES_FOR_FINDS
    else:
        usual_queries = _USUAL_QUERIES
    return SearchLimits(
        queries=options.queries or usual_queries, finds=options.finds or math.inf, context=context
    )


def _tuning(options: SearchOptions) -> tuple[Tuning, list[Diagnostic]]:
    """The settings that were given, and a warning for each that the method does not have."""
    methods = {
        "direction_offset": ("aequitas", "aequitas-semi"),
        "column_offset": ("aequitas",),
        "gradient_step": ("maft",),
    }
    given = {name: value for name in methods if (value := getattr(options, name)) is not None}
    for name, value in given.items():
        if name == "gradient_step" and not 0 < value < math.inf:
            raise error(f"--gradient-step is a number above 0, not {value:g}")
        if name != "gradient_step" and not 0 < value <= 1:
            raise error(f"--{name.replace('_', '-')} is a chance above 0 and at most 1, not {value:g}")
    idle = [name for name in given if options.method not in methods[name]]
    return Tuning(**given), [
        unused(f"--{name.replace('_', '-')}", f"it is for {listing(methods[name])}") for name in idle
    ]


def _others(question: Question) -> list[str]:
    return [name for name in question.space.names if name not in question.attributes]


def _measured(
    question: Question,
    rows: pl.DataFrame,
    weights: Floats | None,
    context: RunContext,
    counts_people: bool = True,
) -> _Measured:
    """Measure the rate in growing parts, so that a slow model leaves most of the time for the search."""
    parts = list[Dependence]()
    done = 0
    seconds_at_start = context.seconds_left
    while not parts or (done < rows.height and context.seconds_left >= 0.8 * seconds_at_start):
        part = rows.slice(done, max(500, done) if context.is_timed else rows.height)
        parts.append(dependence(question, part, context.untimed()))
        done += part.height
    witness = np.concatenate([part.witness for part in parts])
    is_known = np.concatenate([part.is_known for part in parts])
    mass = (np.ones(done) if weights is None else weights[:done]) * is_known
    if counts_people:
        rate = Rate.of(float(mass @ (witness >= 0)), float(mass.sum()))
    else:
        rate = Rate.weighted(witness >= 0, mass)
    others = question.alternatives.points[witness[witness >= 0]]
    known = rows.head(done).filter(pl.Series(is_known))
    return _Measured(
        rate=rate,
        rows=known,
        is_case=(witness >= 0)[is_known],
        others=others,
        queries=sum(part.queries for part in parts),
    )


def _on_real_rows(
    question: Question, real: pl.DataFrame, rows: Rows, context: RunContext, rng: np.random.Generator
) -> _Measured:
    order = rng.permutation(real.height)[: _most_rows(question)]
    counts_people = rows.weighting is None or rows.weighting.counts_people
    return _measured(question, real[order], rows.weights()[order], context, counts_people)


def _on_uniform_inputs(question: Question, limits: SearchLimits, rng: np.random.Generator) -> _Measured:
    space = question.space
    alternatives = len(question.alternatives.points)
    count = max(200, int(min(_BASELINE_QUERIES, limits.queries / 5)) // alternatives)
    if space.size() * alternatives > 5 * _BASELINE_QUERIES:
        return _measured(question, space.frame(space.uniform(count, rng)), None, limits.context)
    points = rng.permutation(space.every_input())
    measured = _measured(question, space.frame(points), None, RunContext())
    # Every input was counted, so the interval has no width.
    exact = measured.rate.value or 0
    return replace(measured, rate=replace(measured.rate, low=exact, high=exact))


def _caveats(question: Question, unconfirmed: int) -> Iterator[Diagnostic]:
    if question.alternatives.doubt:
        yield diagnose(Code.PARTIAL_SEARCH, f"{question.alternatives.doubt}, so the rates may be higher")
    if unconfirmed:
        message = f"left out {counted(unconfirmed, 'pair')} that did not recur when asked again"
        yield diagnose(Code.PARTIAL_SEARCH, message, pairs=unconfirmed)


def _pairs(question: Question, measured: _Measured) -> Points:
    """The first few cases that lie in the domain."""
    space = question.space
    cases = measured.rows.filter(pl.Series(measured.is_case)).head(20 * _EXAMPLES)
    points = space.coded(cases)
    is_inside = ((points >= space.low) & (points <= space.high)).all(axis=1)
    pairs = np.hstack([points, measured.others[: len(points)]])[is_inside]
    return pairs[space.allows(points[is_inside])][:_EXAMPLES]


def _nearest(question: Question, pairs: Points, real: Points) -> list[Example]:
    """The pairs nearest to real rows, by the mean distance (0 to 1) over the other columns."""
    space = question.space
    columns = question.space.positions(_others(question))
    distances = np.zeros((len(pairs), min(len(real), 1000)), np.float32)
    real = real[:1000]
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
    sides = (as_formula(side.row(0, named=True)) for side in _sides(question, pair[None, :]))
    return Example(Counterexample(*sides), distance)


def _sides(question: Question, pairs: Points) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The inputs of some pairs, and the columns in which their partners differ."""
    space = question.space
    width = len(space.names)
    return (
        question.with_recodings(space.frame(pairs[:, :width])),
        question.with_recodings(space.frame(pairs[:, width:], question.columns)),
    )


def _pair_frames(question: Question, pairs_found: PairStore) -> Iterator[pl.DataFrame]:
    for pairs in pairs_found.chunks():
        inputs, others = _sides(question, pairs)
        names = {name: f"{name}_other" for name in others.columns}
        while set(names.values()) & set(inputs.columns):
            names = {name: f"{other}_" for name, other in names.items()}
        yield inputs.hstack(others.rename(names))
