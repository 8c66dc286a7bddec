"""Finds the inputs that recode an attribute, as `sex_F` does `sex`, and changes them with it.

An input recodes an attribute if the attribute's value fixes the input's in every row, beyond chance.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal
from weakref import WeakKeyDictionary

import polars as pl

from fairlogic.data.domains import Domain, Values
from fairlogic.data.row_samples import evenly_sampled
from fairlogic.data.rows import Rows
from fairlogic.data.table import Table
from fairlogic.evaluation.stand_ins import NEARLY_ALL, stand_ins
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import folded
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.scorers import Scorer
from fairlogic.predictors.asking import Determinism

_ERROR_RATE = 1e-3
# With fewer rows for each value of a column, any other column could seem to follow from it.
_ROWS_PER_VALUE = 5
# Goodman and Kruskal's lambda for a recoding with a few stray cells, without and with a telling name.
_NEARLY = {False: 0.98, True: 0.9}
# Of a table that is read in parts.
_MOST_SAMPLED_ROWS = 1_000_000

Strength = Literal["exact", "nearly", "none"]


@dataclass(frozen=True, eq=False)
class Recoding:
    """`cells` has the input's value for each of the attribute's `values`, which are sorted."""

    attribute: str
    input: str
    values: pl.Series
    cells: pl.Series

    def applied(self, values: pl.Series) -> pl.Series:
        """The input for these values of the attribute. One that no row has gets that of a neighbour."""
        dtype = pl.String if values.dtype == pl.String else pl.Float64
        places = self.values.cast(dtype).search_sorted(values.cast(dtype))
        return self.cells.gather(places.clip(0, len(self.cells) - 1)).alias(self.input)

    def covers(self, domain: Domain) -> bool:
        """Whether some row has each value that the attribute may take."""
        extent = domain.columns[self.attribute]
        seen = self.values.to_list()
        if isinstance(extent, Values):
            return set(extent.values.drop_nulls()) <= set(seen)
        inside = sum(extent.low <= value <= extent.high for value in seen)
        return extent.integers and inside > extent.high - extent.low


@dataclass(frozen=True)
class Ties:
    """The inputs that are tied to some attributes."""

    recodings: tuple[Recoding, ...] = ()
    # Each input that stands for an attribute but cannot be worked out from it, with that attribute.
    loose: tuple[tuple[str, str], ...] = ()

    def applied(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Made-up rows, with each recoding worked out from its attribute, if they have that."""
        recodings = (recoding for recoding in self.recodings if recoding.attribute in frame.columns)
        return frame.with_columns(own.applied(frame.get_column(own.attribute)) for own in recodings)


_TIES = WeakKeyDictionary[Scorer, dict[tuple[tuple[str, ...], ...], Ties]]()


def ties_of(loaded: LoadedPolicy, attributes: Sequence[str], also: Sequence[str] = ()) -> Ties:
    """The ties of the scorer's inputs, and of the columns `also`, to these attributes."""
    scorer = loaded.require_scorer("a made-up input")
    inputs = tuple(dict.fromkeys([*scorer.inputs, *also]))
    known = _TIES.setdefault(scorer, {})
    key = tuple(attributes), inputs
    if key not in known:
        known[key] = Ties() if scorer.reads_text else _ties(loaded, attributes, inputs)
    return known[key]


def _ties(loaded: LoadedPolicy, attributes: Sequence[str], inputs: Sequence[str]) -> Ties:
    others = [name for name in inputs if name not in attributes]
    if not others or not attributes:
        return Ties()
    # All the rows count, since `where` may keep only one value of an attribute.
    rows = loaded.row_set.sample.whole().columns([*attributes, *others])
    if not isinstance(loaded.row_set, Rows):
        sampled = evenly_sampled(loaded.row_set, rows.columns, _MOST_SAMPLED_ROWS).table
        rows = pl.concat([rows, sampled.columns(rows.columns)], how="vertical_relaxed")
    assumed = _tied_by_assumptions(loaded)
    recodings = {}
    loose: dict[str, str] = {}
    for attribute in attributes:
        present = rows.filter(rows.get_column(attribute).is_not_null())
        for name in (name for name in others if name not in recodings):
            pair = pl.DataFrame({"cause": present.get_column(attribute), "effect": present.get_column(name)})
            is_named = _mentions(name, attribute) or _mentions(attribute, name)
            strength = _strength(pair, is_named)
            if strength == "exact" and name not in assumed:
                table = pair.unique("cause").sort("cause")
                recodings[name] = Recoding(attribute, name, table["cause"], table["effect"])
            elif (
                strength != "none"
                or _is_exact_where_known(pair)
                or (
                    attribute not in inputs
                    and (_is_finer(pair, is_named) or _is_dummy(pair, name, attribute))
                )
            ):
                loose[name] = attribute
    for attribute in attributes:
        unchanged = [name for name in others if name not in recodings]
        loose = dict.fromkeys(stand_ins(rows.drop_nulls(attribute), attribute, unchanged), attribute) | loose
    return Ties(tuple(recodings.values()), tuple(tie for tie in loose.items() if tie[0] not in recodings))


def _tied_by_assumptions(loaded: LoadedPolicy) -> set[str]:
    """The columns that `assume` ties to others. The policy then says how they change."""
    formulas = (loaded.formula(assumption.formula) for assumption in loaded.program.all(st.Assume))
    columns = (sx.columns_read(part) for formula in formulas for part in sx.conjuncts(formula))
    return {name for names in columns if len(names) > 1 for name in names}


def _mentions(name: str, word: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", name, re.IGNORECASE))


def _is_exact_where_known(pair: pl.DataFrame) -> bool:
    """Whether the attribute fixes the input, but for blanks or for one code such as "U"."""
    known = pair.drop_nulls()
    if known.height < pair.height / 2 or not 1 < known["effect"].n_unique() <= pair["cause"].n_unique() + 1:
        return False
    if known.height < pair.height and _strength(known, is_named=False) != "none":
        return True
    # Such a code goes with the most values of the attribute.
    spread = known.group_by("effect").agg(pl.col("cause").n_unique()).sort("cause", "effect")
    coded = known.filter(known["effect"] != spread["effect"][-1])
    return coded.height >= NEARLY_ALL * pair.height and _strength(coded, is_named=False) == "exact"


def _is_finer(pair: pl.DataFrame, is_named: bool) -> bool:
    """Whether the input fixes the attribute, as `age` does `age_group`."""
    return _strength(pair.select(cause="effect", effect="cause"), is_named) != "none"


def _is_dummy(pair: pl.DataFrame, name: str, attribute: str) -> bool:
    """Whether `get_dummies` would give the input its name, for a value that some row has or that none has."""
    prefix, suffix = name[: len(attribute) + 1], name[len(attribute) + 1 :]
    if folded(prefix) != folded(f"{attribute}_") or pair["effect"].dtype == pl.String:
        return False
    is_constant = pair["effect"].n_unique() == 1 and pair["effect"][0] in (0, 1)
    return is_constant or folded(suffix) in {folded(str(value)) for value in pair["cause"].unique()}


def _strength(pair: pl.DataFrame, is_named: bool) -> Strength:
    """How far the column `cause` fixes the column `effect`."""
    counts = pair.group_by("cause", "effect").len().with_columns(total=pl.col("len").sum().over("effect"))
    if counts["effect"].n_unique() < 2:
        return "none"
    commonest = counts.group_by("cause").agg(pl.col("len").max())["len"]
    strays = pair.height - int(commonest.sum())
    has_repeats = pair.height >= (2 if is_named else _ROWS_PER_VALUE) * len(commonest)
    if strays:
        strays_without_cause = pair.height - int(counts["total"].to_numpy().max())
        is_near = 1 - strays / strays_without_cause >= _NEARLY[is_named]
        return "nearly" if has_repeats and is_near else "none"
    # The chance that each row would have the effect of the first row with its cause.
    log_chance = ((counts["len"] - 1) * (counts["total"] / pair.height).log()).sum()
    is_sure = has_repeats and (is_named or log_chance <= math.log(_ERROR_RATE))
    return "exact" if is_sure or _keeps_order(pair.drop_nulls()) else "none"


def _keeps_order(pair: pl.DataFrame) -> bool:
    """Whether the effect is a scale or a binning of a number, beyond chance."""
    if not pair["cause"].dtype.is_numeric():
        return False
    effect = pair.unique("cause").sort("cause")["effect"]
    sizes = effect.rle().struct.field("len").to_list()
    is_scale = effect.dtype.is_numeric() and (effect.is_sorted() or effect.is_sorted(descending=True))
    if len(sizes) != effect.n_unique():
        return False
    # The share of all the orders of these cells that keep equal ones together, or that are sorted.
    orders = math.log(2) if is_scale else math.lgamma(len(sizes) + 1)
    log_chance = orders + sum(math.lgamma(size + 1) for size in sizes) - math.lgamma(len(effect) + 1)
    return log_chance <= 2 * math.log(_ERROR_RATE)


def with_recodings(scorer: Scorer, ties: Ties) -> Scorer:
    """The scorer that takes the attributes in place of the inputs that recode them."""
    return _RecodingScorer(scorer, ties) if ties.recodings else scorer


@dataclass(frozen=True, eq=False)
class _RecodingScorer(Scorer):
    inner: Scorer
    ties: Ties

    @property
    def inputs(self) -> tuple[str, ...]:
        attributes = {recoding.input: recoding.attribute for recoding in self.ties.recodings}
        names = [attributes.get(name, name) for name in self.inner.inputs]
        return tuple(dict.fromkeys([*names, *attributes.values()]))

    def scored(self, rows: Rows) -> Rows:
        return self.inner.scored(rows)

    def asked(self, frame: pl.DataFrame, with_scores: bool = True) -> Table:
        return self.inner.asked(self.ties.applied(frame), with_scores)

    def seed_rows(self, table: Table, names: Iterable[str]) -> pl.DataFrame:
        return self.inner.seed_rows(table, names)

    def known_values(self, name: str) -> list[Any]:
        return self.inner.known_values(name)

    @property
    def determinism(self) -> Determinism:
        return self.inner.determinism

    @property
    def noise(self) -> float:
        return self.inner.noise

    def has_twin_values(self, name: str) -> bool:
        return self.inner.has_twin_values(name)
