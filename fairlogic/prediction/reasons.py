"""Why a row got its answer: the rules that weighed most and, for a refusal, its principal reasons."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.hlmrf.rule_models import RuleModel
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.printer import show
from fairlogic.runtime.arrays import Flags, Floats, Indices

_MOST_RULES = 3
MOST_REASONS = 4
# Stands for the infinite weight of a hard rule, so that differences and averages stay defined.
_HARD_WEIGHT = 1e9
_OPPOSITE = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}


def weightiest_rules(rules: RuleModel, is_high: Flags) -> pl.Series:
    """The rules that would charge most if a row's score were at the other end."""
    alone = rules.alone
    other_end = np.where(is_high, 0.0, 1.0)
    order = largest(alone.resistance(other_end, len(rules.statements)), _MOST_RULES)
    texts = pl.Series([*map(show, rules.statements), None], dtype=pl.String)
    return (
        listed([texts.gather(column) for column in order.T], _MOST_RULES)
        .gather(alone.variable_of)
        .alias("rules")
    )


@dataclass(frozen=True, eq=False)
class RuleFavour:
    """How much each rule favours some rows: in all, and at most."""

    total: Floats
    most: Floats
    rows: int

    @staticmethod
    def of(rules: RuleModel) -> RuleFavour:
        """The favour of the rows that `rules` are grounded on."""
        favour = _favour(rules)
        return RuleFavour(
            total=favour.sum(axis=0), most=favour.max(axis=0, initial=-np.inf), rows=len(favour)
        )

    def __add__(self, other: RuleFavour) -> RuleFavour:
        return RuleFavour(
            total=self.total + other.total,
            most=np.maximum(self.most, other.most),
            rows=self.rows + other.rows,
        )


def _favour(rules: RuleModel) -> Floats:
    """For each row and rule, how much more the rule charges for a score of 0 than for a score of 1."""
    alone = rules.alone

    def charge_at(score: float) -> Floats:
        scores = np.full(len(alone.variable_of), score)
        return np.minimum(alone.resistance(scores, len(rules.statements)), _HARD_WEIGHT)

    return (charge_at(0.0) - charge_at(1.0))[alone.variable_of]


@dataclass(frozen=True, eq=False)
class Reasons:
    """Each row's reasons, and for how many rows they name a sensitive column."""

    texts: pl.Series
    sensitive_rows: int


def principal_reasons(
    rules: RuleModel,
    is_refused: Flags,
    table: Table,
    binder: Binder | None,
    batch: RuleFavour | None,
    sensitive: Mapping[st.Rule, Collection[str]],
) -> Reasons:
    """The rules on which a refused row is furthest below the average row, as facts about that row.

    The average is over `batch`, if these rows are only a part of it. It includes one imagined row that does
    as well as any could, so that a row alone has reasons too. Without `binder`, the reasons are the rules.
    `sensitive` has the sensitive columns that each rule reads.
    """
    favour = _favour(rules)
    refused = np.flatnonzero(is_refused)
    if batch is None:
        batch = RuleFavour.of(rules)
    best = np.array([_best_favour(rule) for rule in rules.statements])
    average = (batch.total + np.where(np.isnan(best), batch.most, best)) / (batch.rows + 1)
    shortfalls = (average - favour[refused]).round(9)
    facts = pl.concat(
        _shortfall(rule, table, binder, sensitive.get(rule, ()))[refused].with_columns(
            row=pl.Series(refused), below=shortfalls[:, position]
        )
        for position, rule in enumerate(rules.statements)
    )
    reasons = (
        facts.filter(pl.col("below") > 1e-9)
        .sort("below", descending=True, maintain_order=True)
        .unique(["row", "columns"], keep="first", maintain_order=True)
        .unique(["row", "fact"], keep="first", maintain_order=True)
        .group_by("row")
        .agg(
            pl.col("fact").head(MOST_REASONS).str.join("; "), pl.col("is_sensitive").head(MOST_REASONS).any()
        )
    )
    texts = _repeated(None, table.height).scatter(reasons["row"], reasons["fact"])
    return Reasons(texts.alias("reasons"), int(reasons["is_sensitive"].sum()))


def _repeated(text: str | None, height: int) -> pl.Series:
    return pl.repeat(text, height, dtype=pl.String, eager=True)


def largest(amounts: Floats, most: int) -> Indices:
    """For each row, the columns with the largest positive amounts, then -1."""
    order = np.argsort(-amounts, axis=1, kind="stable")[:, :most]
    return np.where(np.take_along_axis(amounts, order, axis=1) > 1e-9, order, -1)


def listed(columns: Sequence[pl.Series], most: int) -> pl.Series:
    """Each row's first distinct texts, joined by semicolons; null if it has none."""
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    texts = (
        pl.concat_list(pl.all())
        .list.drop_nulls()
        .list.unique(maintain_order=True)
        .list.head(most)
        .list.join("; ")
    )
    return frame.select(texts.replace("", None)).to_series()


def _best_favour(rule: st.Rule) -> float:
    """The most that a rule `… -> score` or `… -> !score` can do for a row; NaN for other rules."""
    if not isinstance(rule.formula, sx.Implies) or (rule.weight and rule.weight.value < 0):
        return np.nan
    if rule.formula.head == sx.Name("score"):
        return float(rule.weight.value) if rule.weight else _HARD_WEIGHT
    if rule.formula.head == sx.Not(sx.Name("score")):
        return 0.0
    return np.nan


def _shortfall(
    rule: st.Rule, table: Table, binder: Binder | None, sensitive: Collection[str]
) -> pl.DataFrame:
    """Each row's `fact`, and the `columns` that it is about, of which a row gets one reason only.

    For a rule against a row, the fact is its condition; for one in favour, the first part that is not met.
    """
    formula = rule.formula

    def stating(fact: str, about: sx.Expr | None) -> pl.Expr:
        """A fact is about a bound formula, or else about the whole rule."""
        names = sensitive if about is None else sorted(sx.columns_read(about))
        return pl.struct(
            fact=pl.lit(fact),
            columns=pl.lit(fact if about is None else repr(names)),
            is_sensitive=pl.lit(any(name in sensitive for name in names)),
        )

    stated = stating(show(rule), None)
    if binder is not None and isinstance(formula, sx.Implies) and not np.isnan(_best_favour(rule)):
        if isinstance(formula.head, sx.Not):
            stated = stating(show(formula.body), binder.value(formula.body))
        # Backwards, so that an earlier part overwrites a later one.
        for part in () if isinstance(formula.head, sx.Not) else reversed(sx.conjuncts(formula.body)):
            bound = binder.value(part)
            values = table.evaluate(bound).cast(pl.Float64)
            absent = " | ".join(show(sx.missing(sx.Column(name, False))) for name in sx.columns_read(bound))
            is_soft = bool(((values > 0) & (values < 1)).any())
            unmet = show(sx.compare(part, "<", sx.number(1)) if is_soft else _opposite(part))
            stated = (
                pl.when(values.is_null())
                .then(stating(absent, bound))
                .when(values < 1)
                .then(stating(unmet, bound))
                .otherwise(stated)
            )
    return pl.DataFrame(height=table.height).with_columns(stated.alias("stated")).unnest("stated")


def _opposite(formula: sx.Expr) -> sx.Expr:
    match formula:
        case sx.Not(operand):
            return operand
        case sx.Compare((left, right), (sign,)) if sign in _OPPOSITE:
            return sx.compare(left, _OPPOSITE[sign], right)
    return sx.Not(formula)
