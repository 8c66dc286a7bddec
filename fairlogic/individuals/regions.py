"""A few rules for where the cases lie, learned on half of the rows and measured on the other half."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.data.inputs import Points
from fairlogic.individuals.questions import Question
from fairlogic.language import syntax as sx
from fairlogic.measures.intervals.simultaneous import Rate
from fairlogic.runtime.arrays import Flags

LEAST_CASES = 20
_RULES = 4
_LENGTH = 3
_BEAM = 4
_THRESHOLDS = 24
_VALUES = 20
_MOST_CELLS = 30_000_000


@dataclass(frozen=True)
class Region:
    """On held-out rows: the share of them inside, the rate inside, and the share of all cases inside."""

    formula: sx.Expr
    share: float
    rate: Rate
    recall: float


def regions(rows: pl.DataFrame, is_case: Flags, rng: np.random.Generator) -> list[Region]:
    """Learn rules that cover the cases. Keep those whose held-out rate is significantly high."""
    order = rng.permutation(rows.height)[: _MOST_CELLS // (_THRESHOLDS * max(1, rows.width))]
    rows = rows[order]
    is_case = is_case[order]
    half = len(order) // 2
    literals = [literal for column in rows.get_columns() for literal in _literals(column, half)]
    held_out_cases = is_case[half:]
    if not literals or not held_out_cases.any():
        return []
    truths = np.array([truth for _, truth in literals])
    training = truths[:, :half].astype(np.float32)
    is_uncovered = np.ones(half, bool)
    confirmed = []
    for _ in range(_RULES):
        chosen = _best_rule(training, is_case[:half], is_uncovered)
        if not chosen:
            break
        inside = np.asarray(truths[list(chosen)].all(axis=0))
        is_uncovered &= ~inside[:half]
        size = int(inside[half:].sum())
        if not size:
            continue
        hits = int((inside[half:] & held_out_cases).sum())
        rate = Rate.of(hits, size, 0.05 / _RULES)
        if rate.low > held_out_cases.mean():
            formula = sx.all_of(literals[index][0] for index in _needed(chosen, truths))
            recall = hits / int(held_out_cases.sum())
            confirmed.append(
                Region(formula=formula, share=size / len(held_out_cases), rate=rate, recall=recall)
            )
    return confirmed


def _needed(chosen: Sequence[int], truths: Flags) -> list[int]:
    """The literals, less any that the others imply on these rows, as a tighter cut does a looser one."""
    kept = sorted(chosen)
    for index in sorted(chosen):
        others = [other for other in kept if other != index]
        if truths[index, truths[others].all(axis=0)].all():
            kept = others
    return kept


def regions_reached(question: Question, finds: Iterable[Points]) -> int:
    """How many distinct regions hold a find. A region is one half of the values of each other column."""
    space = question.space
    others = [column for column in range(len(space.names)) if column not in question.columns]
    middles = (space.low + space.high)[others] / 2
    reached: set[bytes] = set()
    for points in finds:
        halves = np.packbits(points[:, others] > middles, axis=1)
        reached.update(map(bytes, np.unique(halves, axis=0) if others else halves[:1]))
    return len(reached)


def _literals(cells: pl.Series, training_rows: int) -> Iterator[tuple[sx.Expr, Flags]]:
    """The tests on one column that its first rows suggest, each with its truth on all rows."""
    column = sx.Column(cells.name, backticks=False)
    seen = cells.head(training_rows).drop_nulls().alias("value")
    if seen.n_unique() < 2:
        return
    tests = []
    if cells.dtype.is_numeric():
        quantiles = np.quantile(seen.to_numpy(), np.linspace(0, 1, _THRESHOLDS + 1), method="nearest")
        cuts = {cut if isinstance(cut, int) else float(f"{cut:.4g}") for cut in quantiles[:-1].tolist()}
        for cut in sorted(cuts):
            tests += [(">", cut, cells > cut), ("<=", cut, cells <= cut)]
    else:
        common = seen.value_counts().sort("count", "value", descending=True)["value"].head(_VALUES).to_list()
        for value in common:
            tests += [("==", value, cells == value), ("!=", value, cells != value)]
    for sign, value, truth in tests:
        yield sx.compare(column, sign, sx.literal(value)), truth.fill_null(False).to_numpy()


def _best_rule(truths: np.ndarray, is_case: Flags, is_uncovered: Flags) -> Sequence[int]:
    """Beam search for the conjunction with the most cases beyond chance, in standard errors."""
    if not (is_case & is_uncovered).any():
        return ()
    base = is_case[is_uncovered].mean()
    best: tuple[float, tuple[int, ...]] = (0.0, ())
    beam: list[tuple[float, tuple[int, ...]]] = [best]
    for _ in range(_LENGTH):
        scored = {}
        for parent_score, chosen in beam:
            inside = is_uncovered * truths[list(chosen)].prod(axis=0)
            sizes = truths @ inside
            hits = truths @ (inside * is_case)
            scores = (hits - base * sizes) / np.sqrt(sizes + 10)
            for index in np.argsort(-scores, kind="stable")[:_BEAM].tolist():
                if scores[index] > 1.02 * parent_score + 1e-6:
                    scored[tuple(sorted((*chosen, index)))] = float(scores[index])
        beam = sorted(((score, chosen) for chosen, score in scored.items()), reverse=True)[:_BEAM]
        best = max([best, *beam])
    return best[1]
