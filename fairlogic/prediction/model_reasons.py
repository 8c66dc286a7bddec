"""The reasons for a trained model's refusals: the inputs on which a row falls furthest below average.

An input's effect is its Shapley value in the score, against a few average applicants. Together those have
each number's mean, and each category in its proportion. The same ones serve every row, in the same orders, so
a row's reasons do not depend on where it stands in the table.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.evaluation.asking import outcome_of_made_up_rows
from fairlogic.language import syntax as sx
from fairlogic.language.printer import column_name, show
from fairlogic.loading.scorers import ModelScorer
from fairlogic.measures.memberships import has_order, has_value
from fairlogic.measures.statistics.shapley import contributions, opposed_turns
from fairlogic.prediction.reasons import MOST_REASONS, Reasons, largest, listed
from fairlogic.predictors.view.table_view import columns_by_input
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import Progress, silent

APPLICANTS = 8
_CELLS_AT_ONCE = 4_000_000
_LEAST_CHANCE = 1e-12


@dataclass(frozen=True, eq=False)
class ModelReasons:
    """`applicants` are the average ones. `decision` is bound, and holds no measure."""

    scorer: ModelScorer
    decision: sx.Expr
    applicants: pl.DataFrame
    # Log-odds add up where probabilities saturate, but a score of exactly 0 or 1 has none.
    is_in_log_odds: bool

    @staticmethod
    def of(scorer: ModelScorer, decision: sx.Expr, reference: Table) -> ModelReasons:
        """The reasons against the average of the rows of `reference`."""
        rng = np.random.default_rng(0)
        columns = [
            _typical_values(values, has_order(sx.Column(values.name), values, scorer.table), rng)
            for values in reference.columns(scorer.inputs).get_columns()
        ]
        applicants = pl.DataFrame(columns)
        score = _score_in(decision, scorer)
        scores = outcome_of_made_up_rows(scorer, score, applicants)
        is_chance = score == sx.SCORE and scorer.model.reading.gives != "values"
        return ModelReasons(
            scorer, decision, applicants, is_chance and bool(((scores > 0) & (scores < 1)).all())
        )

    def of_rows(self, table: Table, sensitive: Collection[str], progress: Progress = silent) -> Reasons:
        """The reasons of each refused row of a table that has the model's outputs."""
        refused = np.flatnonzero(~table.evaluate(self.decision).cast(pl.Boolean).fill_null(True).to_numpy())
        texts = pl.repeat(None, table.height, dtype=pl.String, eager=True).alias("reasons")
        step = max(1, _CELLS_AT_ONCE // (APPLICANTS * len(self.scorer.inputs)))
        sensitive_rows = 0
        for start in range(0, len(refused), step):
            progress(f"finding reasons: {start:,} of {len(refused):,} refusals")
            some = refused[start : start + step]
            reasons = self._of_refused(table.at(some), sensitive)
            texts.scatter(some, reasons.texts)
            sensitive_rows += reasons.sensitive_rows
        return Reasons(texts, sensitive_rows)

    def _of_refused(self, table: Table, sensitive: Collection[str]) -> Reasons:
        """The policy's own conditions that a row fails, and then the model's inputs if it refuses too."""
        names = self.scorer.inputs
        on_model = sx.all_of(part for part in sx.conjuncts(self.decision) if sx.contains(part, sx.Output))
        shortfalls = -self._effects(table, on_model) * _fails(on_model, table)[:, None]
        facts = []
        is_sensitive = []
        for condition in sx.conjuncts(self.decision):
            if not sx.contains(condition, sx.Output):
                fails = _fails(condition, table)
                facts.append(
                    pl.select(pl.when(pl.Series(fails)).then(pl.lit(show(sx.Not(condition))))).to_series()
                )
                is_sensitive.append(fails & any(name in sensitive for name in sx.columns_read(condition)))
                shortfalls[np.ix_(fails, np.isin(names, sx.columns_read(condition)))] = 0
        stacked = pl.concat(
            [*(self._facts(name, table) for name in names), pl.Series([None], dtype=pl.String)]
        )
        for inputs in largest(shortfalls, MOST_REASONS).T:
            # An index of -1 falls on the last entry, which is null.
            facts.append(
                stacked.gather(np.where(inputs < 0, -1, inputs * table.height + np.arange(table.height)))
            )
            is_sensitive.append(np.array([*(name in sensitive for name in names), False])[inputs])
        is_shown = np.cumsum([fact.is_not_null().to_numpy() for fact in facts], axis=0) <= MOST_REASONS
        return Reasons(listed(facts, MOST_REASONS), int((is_shown & is_sensitive).any(axis=0).sum()))

    def _effects(self, table: Table, on_model: sx.Expr) -> Floats:
        """For each row and input, how far it moves the score toward a favourable decision."""
        if not sx.contains(on_model, sx.Output):
            return np.zeros((table.height, len(self.scorer.inputs)))
        seeds = self.scorer.seed_rows(table, self.scorer.inputs)
        rows = pl.concat([self.applicants, seeds], how="diagonal_relaxed")
        inputs = list(columns_by_input(rows).values())
        applicant = np.tile(np.arange(APPLICANTS), table.height)
        starts = np.repeat(applicant[:, None], len(inputs), axis=1)
        ends = APPLICANTS + np.repeat(np.arange(table.height), APPLICANTS)
        turns = opposed_turns(APPLICANTS, len(inputs), np.random.default_rng(0))[applicant]
        credits = contributions(self._scores, rows, inputs, starts, ends, turns)
        effects = credits.reshape(table.height, APPLICANTS, -1).mean(axis=1)
        return np.asarray(effects * _direction(on_model, _score_in(on_model, self.scorer), table)[:, None])

    def _scores(self, rows: pl.DataFrame) -> Floats:
        scores = outcome_of_made_up_rows(self.scorer, _score_in(self.decision, self.scorer), rows)
        if not self.is_in_log_odds:
            return scores
        chances = scores.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        return np.asarray(np.log(chances / (1 - chances)))

    def _facts(self, name: str, table: Table) -> pl.Series:
        """Each row's value of one input, in rule syntax. Running text is only named."""
        if self.scorer.reads_text:
            return pl.repeat(column_name(name), table.height, eager=True)
        values = table.columns([name]).to_series()
        distinct = values.unique()
        texts = [show(has_value(sx.Column(name, backticks=False), value)) for value in distinct]
        return values.replace_strict(distinct, texts, return_dtype=pl.String)


def _typical_values(values: pl.Series, is_ordered: bool, rng: np.random.Generator) -> pl.Series:
    """A value for each equal slice of the sorted column: for a number, the one nearest the slice's mean."""
    ordered = values.sort(nulls_last=True)
    positions = np.arange(max(len(ordered), APPLICANTS)) * len(ordered) // max(len(ordered), APPLICANTS)
    numbers = ordered.cast(pl.Float64).to_numpy() if is_ordered else np.full(len(ordered), np.nan)
    chosen = [_typical_position(piece, numbers) for piece in np.array_split(positions, APPLICANTS)]
    return ordered.gather(rng.permutation(chosen))


def _typical_position(piece: Indices, numbers: Floats) -> int:
    middle = int(piece[len(piece) // 2])
    if not np.isfinite(numbers[middle]):
        return middle
    finite = piece[np.isfinite(numbers[piece])]
    return int(finite[np.abs(numbers[finite] - numbers[finite].mean()).argmin()])


def _score_in(decision: sx.Expr, scorer: ModelScorer) -> sx.Expr:
    """The number that the decision cuts. One that tests a predicted class is itself the only measure."""
    reading = scorer.model.reading
    parts = list(sx.walk(decision))
    if sx.SCORE in parts or sx.Output("decision") in parts:
        return sx.SCORE
    if reading.gives != "classes" and reading.width == 1:
        return sx.Output("prediction")
    return sx.all_of(part for part in sx.conjuncts(decision) if not sx.columns_read(part))


def _fails(formula: sx.Expr, table: Table) -> Flags:
    return ~table.evaluate(formula).cast(pl.Boolean).fill_null(True).to_numpy()


def _direction(on_model: sx.Expr, score: sx.Expr, table: Table) -> Floats:
    """-1 for a row that only a lower score would get approved, as when the score is a risk; else 1."""
    if not isinstance(score, sx.Output):
        return np.ones(table.height)
    lowest = table.with_values({score: pl.repeat(-np.inf, table.height, eager=True)})
    return np.where(_fails(on_model, lowest), 1.0, -1.0)
