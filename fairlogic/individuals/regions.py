"""A few rules for where the cases lie, learned on half of the rows and measured on the other half."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.language import syntax as sx
from fairlogic.measures.intervals import Rate
from fairlogic.runtime.arrays import Flags

LEAST_CASES = 20
_RULES, _LENGTH, _BEAM = 4, 3, 4
_THRESHOLDS, _VALUES = 24, 20
_MOST_CELLS = 30_000_000


@dataclass(frozen=True)
class Region:
    """On held-out rows: the share of them inside, the rate inside, and the share of all cases inside."""

    formula: sx.Expr
    share: float
    rate: Rate
    recall: float


def regions(rows: pl.DataFrame, is_case: Flags, rng: np.random.Generator) -> list[Region]:
    """Only those where the held-out rate is above the overall one beyond chance."""
    order = rng.permutation(rows.height)[: _MOST_CELLS // (_THRESHOLDS * max(1, rows.width))]
    rows, is_case, half = rows[order], is_case[order], len(order) // 2
    literals = [found for cells in rows.get_columns() for found in _literals(cells, half)]
    if not literals or not is_case[half:].any():
        return []
    truths = np.array([truth for _, truth in literals])
    learning, is_open, found = truths[:, :half].astype(np.float32), np.ones(half, bool), []
    for _ in range(_RULES):
        if not (chosen := _best_rule(learning, is_case[:half], is_open)):
            break
        inside = np.asarray(truths[list(chosen)].all(axis=0))
        is_open &= ~inside[:half]
        hits, size = int((inside & is_case)[half:].sum()), int(inside[half:].sum())
        if size and (rate := Rate.of(hits, size, 0.05 / _RULES)).low > is_case[half:].mean():
            formula = sx.all_of(literals[index][0] for index in sorted(chosen))
            found.append(Region(formula, size / (len(order) - half), rate, hits / int(is_case[half:].sum())))
    return found


def _literals(cells: pl.Series, learning: int) -> Iterator[tuple[sx.Expr, Flags]]:
    column, seen = sx.Column(cells.name, backticks=False), cells.head(learning).drop_nulls().alias("value")
    if seen.n_unique() < 2:
        return
    if cells.dtype.is_numeric():
        quantiles = np.quantile(seen.to_numpy(), np.linspace(0, 1, _THRESHOLDS + 1), method="nearest")
        cuts = {cut if isinstance(cut, int) else float(f"{cut:.4g}") for cut in quantiles[:-1].tolist()}
        tests = [
            (sign, cut, cells > cut if sign == ">" else cells <= cut)
            for cut in sorted(cuts)
            for sign in (">", "<=")
        ]
    else:
        common = seen.value_counts().sort("count", "value", descending=True)["value"].head(_VALUES).to_list()
        tests = [
            (sign, v, cells == v if sign == "==" else cells != v) for v in common for sign in ("==", "!=")
        ]
    for sign, value, truth in tests:
        yield sx.compare(column, sign, sx.literal(value)), truth.fill_null(False).to_numpy()


def _best_rule(truths: np.ndarray, is_case: Flags, is_open: Flags) -> Sequence[int]:
    """Beam search for the conjunction with the most cases beyond chance, in standard errors."""
    if not (is_case & is_open).any():
        return ()
    base = is_case[is_open].mean()
    best: tuple[float, tuple[int, ...]] = (0.0, ())
    beam: list[tuple[float, tuple[int, ...]]] = [best]
    for _ in range(_LENGTH):
        scored = {}
        for before, chosen in beam:
            inside = is_open * truths[list(chosen)].prod(axis=0)
            sizes, hits = truths @ inside, truths @ (inside * is_case)
            scores = (hits - base * sizes) / np.sqrt(sizes + 10)
            for index in np.argsort(-scores, kind="stable")[:_BEAM].tolist():
                if scores[index] > 1.02 * before + 1e-6:
                    scored[tuple(sorted((*chosen, index)))] = float(scores[index])
        beam = sorted(((score, chosen) for chosen, score in scored.items()), reverse=True)[:_BEAM]
        best = max([best, *beam])
    return best[1]
